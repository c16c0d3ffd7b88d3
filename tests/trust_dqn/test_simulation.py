import gc
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fedcore.sweep import Resources
from trust_dqn.config import Config
from trust_dqn.defense.controllers import Action, RandomController
from trust_dqn.defense.layout import Layout
from trust_dqn.simulation import checkpoint
from trust_dqn.simulation.attacks import Attack
from trust_dqn.simulation.data import ImageSet
from trust_dqn.simulation.data.shapes import draw_shapes
from trust_dqn.simulation.dense import Dense
from trust_dqn.simulation.evaluation import Scores
from trust_dqn.simulation.extensions import ATTACKS, Extensions
from trust_dqn.simulation.federation import simulate
from trust_dqn.simulation.models import MODELS
from trust_dqn.simulation.pooling import relu_pool
from trust_dqn.simulation.population import Population, dirichlet_partition
from trust_dqn.simulation.reward import reward
from trust_dqn.simulation.trainer import Trainer
from trust_dqn.simulation.winograd import WinogradConv

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LABELS = np.arange(5000) % 10

TINY = {"model": "tiny", "signals": "full", "learning": "online", "controller_hidden": 2}


def tiny_model(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, classes))


def config(**settings):
    return Config(**{"dataset": "shapes", "device": "cpu", "precision": "float32", **settings})


def run(images=200, own=None, count=lambda rounds: None, threads=1, saved=None, **settings):
    shapes = draw_shapes()
    data = ImageSet.of(
        shapes.images[: images + 20], shapes.labels[: images + 20], "", images, shapes.classes
    )
    settings = {"rounds": 3, "validation_size": 10, **settings}
    resources = Resources(threads, count)
    return simulate(config(**settings), data, own or Extensions(), resources, saved)


@given(st.integers(0, 10**6), st.sampled_from([1, 10, 100]), st.sampled_from([0.001, 0.1, 5]))
def test_every_image_belongs_to_exactly_one_client(seed, clients, alpha):
    parts = dirichlet_partition(LABELS, clients, alpha, np.random.default_rng(seed))
    assert len(parts) == clients
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(len(LABELS)))


@pytest.mark.parametrize("alpha", [0.1, 5])
def test_class_shares_have_the_dirichlet_variance(alpha):
    labels = np.arange(100_000) % 200
    parts = dirichlet_partition(labels, 10, alpha, np.random.default_rng(0))
    shares = np.array([np.bincount(labels[part], minlength=200) for part in parts]) / 500
    assert shares.var() == pytest.approx(0.09 / (10 * alpha + 1), rel=0.2)


def test_no_client_holds_a_validation_image():
    population = Population.draw(config(), LABELS)
    assert len(population.validation) == 500
    assert not np.isin(np.concatenate(population.holdings), population.validation).any()


def test_the_three_schedules():
    def attackers(**settings):
        population = Population.draw(config(**settings), LABELS)
        rounds = (population.sample(round_) for round_ in range(1, 21))
        return [frozenset(clients[malicious].tolist()) for clients, malicious in rounds]

    rotating = attackers()
    assert {len(round_) for round_ in rotating} == {1}
    assert len(set(rotating)) > 2
    (pair,) = set(attackers(attackers="fixed", participation=1))
    assert len(pair) == 2
    assert attackers(attackers="on-off", participation=1) == ([set()] * 5 + [pair] * 5) * 2
    assert not any(attackers(malicious_ratio=0) + attackers(attack="none"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pooling_by_integer_comparison_is_exact(dtype):
    generator = torch.Generator().manual_seed(0)
    with_ties = torch.randint(-3, 3, (4, 5, 6, 8), generator=generator).to(dtype).requires_grad_()
    slope = torch.randn(4, 5, 3, 4, generator=generator).to(dtype)
    ours, theirs = relu_pool(with_ties.clone()), nn.functional.max_pool2d(with_ties.relu(), 2)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(out, with_ties, slope)[0] for out in (ours, theirs)))


@pytest.mark.parametrize("side", [4, 16])
def test_winograds_convolution_has_the_values_and_gradients_of_the_direct_one(side):
    torch.manual_seed(0)
    conv, images = WinogradConv(5, 7), torch.randn(3, 5, side, side, requires_grad=True)
    slope, free = torch.randn(3, 7, side // 2, side // 2), [images, *conv.parameters()]
    direct = nn.functional.conv2d(*free, padding=1)
    ours, theirs = conv.by_tiles(images), nn.functional.max_pool2d(direct.relu(), 2)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    gradients = (torch.autograd.grad(output, free, slope) for output in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=3e-4, rtol=0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch lacks oneDNN")
@pytest.mark.parametrize("examples", [1, 6])
def test_onednns_dense_layer_has_the_values_and_gradients_of_the_plain_one(examples):
    torch.manual_seed(0)
    dense, features = Dense(5, 7), torch.randn(examples, 5, requires_grad=True)
    slope, free = torch.randn(examples, 7), [features, *dense.parameters()]
    ours, theirs = dense.by_onednn(features), nn.functional.linear(*free)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(out, free, slope) for out in (ours, theirs)))


def test_the_resnet_trains_as_in_a_plain_loop_statistics_included():
    data, model = draw_shapes(), MODELS["resnet"](10)
    layout = Layout.of(model)
    weights = Trainer(config(model="resnet"), data).initial_weights()
    assert layout.trained == 290_090
    model.load_state_dict(layout.views(weights), strict=False)
    images = torch.tensor((data.images[:32] - data.mean) / data.std).float().permute(0, 3, 1, 2)
    nn.functional.cross_entropy(model(images), torch.tensor(data.labels[:32])).backward()
    torch.optim.SGD(model.parameters(), 0.01).step()
    with Trainer(config(model="resnet"), data) as trainer:
        trainer.train(weights, np.arange(32), Attack(config()))
    torch.testing.assert_close(weights, layout.flatten(model.state_dict()), atol=1e-4, rtol=0)


class PlainCNN(nn.Sequential):
    def __init__(self):
        super().__init__(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(4096, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
        self[6].register_forward_pre_hook(lambda _, inputs: inputs[0].permute(0, 2, 3, 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("attack", "scale", "precision", "tolerance"),
    [
        ("none", 1, "float32", 0.01),
        ("sign-flip", -0.5, "float32", 0.01),
        ("none", 1, "bfloat16", 0.15),
    ],
)
def test_local_training_matches_a_plain_pytorch_loop(device, attack, scale, precision, tolerance):
    data, model = draw_shapes(), PlainCNN()
    start = Trainer(config(), data).initial_weights()
    assert len(start) == 545_098
    vector_to_parameters(start.clone(), model.parameters())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    images = torch.tensor((data.images[:70] - data.mean) / data.std).float().permute(0, 3, 1, 2)
    for batch, labels in zip(
        images.split(32), torch.tensor(data.labels[:70]).split(32), strict=True
    ):
        optimizer.zero_grad()
        (scale * nn.functional.cross_entropy(model(batch), labels)).backward()
        optimizer.step()
    expected = parameters_to_vector(model.parameters())

    settings, weights = config(device=device, precision=precision), start.to(device, copy=True)
    with Trainer(settings, data) as trainer:
        trainer.train(weights, np.arange(70), ATTACKS[attack](settings))
        agreement = trainer.predict(weights, np.arange(70)) == model(images).argmax(1).numpy()
    assert (weights.cpu() - expected).norm() < tolerance * (expected - start).norm()
    assert agreement.mean() > 1 - 2 * tolerance


def test_nothing_in_local_training_waits_for_the_host():
    trainer = Trainer(config(), draw_shapes())
    weights = trainer.initial_weights()
    trainer.train(weights.clone(), np.arange(2), Attack(config()))
    with FakeTensorMode(allow_non_fake_inputs=True) as fake:
        valueless = fake.from_tensor(weights)
        trainer.train(valueless, np.arange(40), ATTACKS["backdoor"](config()))
        with pytest.raises(RuntimeError):
            valueless[0].item()


def test_the_four_terms_of_the_reward():
    before, after = Scores(0.5, 0.1, 0), Scores(0.6, 0.5, 0)
    cases = [
        (Action.REDUCE, True),
        (Action.HOLD, False),
        (Action.HOLD, True),
        (Action.REDUCE, False),
    ]
    earned = [reward(config(), *case, before, after) for case in cases]
    assert earned == pytest.approx([0.9, 0.9, -0.1, -0.6])


def test_a_clients_next_state_is_its_next_round_and_the_controller_sees_no_secret():
    acted, learned = [], []

    class Spy(RandomController):
        def __init__(self, settings, features, rng):
            super().__init__(settings, features, rng)
            assert not hasattr(settings, "target")

        def act(self, states):
            acted.extend(states.tolist())
            return super().act(states)

        learn = staticmethod(learned.append)

    own = Extensions(controllers={"spy": Spy})
    rows = run(own=own, controller="spy", learning="online", rounds=4).clients
    taken = rows.query("selected == 1").assign(state=acted)
    expected = taken.assign(then=taken.groupby("client")["state"].shift(-1)).dropna(subset="then")
    seen = [[t.client, t.state.tolist(), t.next_state.tolist()] for t in learned]
    assert sorted(seen) == sorted(expected[["client", "state", "then"]].to_numpy().tolist())


def test_the_oracle_is_the_ceiling_and_fedavg_the_floor_on_the_same_draws():
    oracle, fedavg = run(defense="oracle"), run(defense="fedavg")
    assert oracle.summary[["tpr", "fpr"]].iloc[0].tolist() == [1, 0]
    assert fedavg.summary[["tpr", "fpr"]].iloc[0].tolist() == [0, 0]
    draws = ["selected", "samples", "malicious"]
    pd.testing.assert_frame_equal(oracle.clients[draws], fedavg.clients[draws])
    assert oracle.clients.groupby("round")["weight"].sum().tolist() == pytest.approx([1] * 3)


def test_with_no_update_left_the_model_is_kept():
    assert run(defense="oracle", malicious_ratio=1).rounds["accuracy"].nunique() == 1


def test_clients_with_one_image_or_none_break_nothing():
    result = run(images=40, clients=30, participation=1, rounds=1)
    assert {0, 1} <= set(result.clients["samples"])
    assert result.clients["weight"].sum() == pytest.approx(1)
    assert result.clients.query("samples == 0")["selected"].sum() == 0


@pytest.mark.parametrize("defense", ["trust", "fedavg"])
def test_an_update_that_is_not_finite_is_dropped_and_reported(defense):
    class Poison(Attack):
        def forge(self, updates, attackers):
            updates[attackers, 0] = torch.nan

    result = run(own=Extensions(attacks={"poison": Poison}), attack="poison", defense=defense)
    assert result.summary["tpr"].item() == 1
    assert result.warnings[0].startswith("3 update(s) diverged")


def test_the_number_of_threads_changes_no_bit():
    one, three = (run(threads=n, batch_size=2, local_epochs=2, rounds=2).clients for n in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


@pytest.mark.parametrize("device", DEVICES)
def test_shapes_are_learned(device):
    settings = {"alpha": 100, "clients": 2, "lr": 0.05, "batch_size": 16, "attack": "none"}
    assert run(images=1000, rounds=5, device=device, **settings).rounds["accuracy"].iloc[-1] > 0.8


def test_memory_stays_flat_over_200_rounds():
    done, held = [], []

    def count(rounds):
        done.append(rounds)
        if len(done) in (100, 200):
            tensors = (t for t in gc.get_objects() if type(t) is torch.Tensor and not t.is_sparse)
            held.append(sum(tensor.untyped_storage().nbytes() for tensor in tensors))

    shape = {"clients": 1, "validation_size": 2, "eval_every": 1000, "signals": "directional"}
    run(images=4, rounds=200, count=count, **shape)
    assert held[1] - held[0] < 50_000


@pytest.mark.parametrize(
    "settings",
    [
        {"attack": "adaptive"},
        {"model": "resnet", "controller": "random"},
        {"learning": "online", "signals": "full", "controller_batch_size": 2},
        {"defense": "foolsgold", "attack": "dba"},
        {"defense": "flame", "attack": "blended"},
        {"defense": "fltrust", "attack": "alie"},
        {"defense": "krum", "attack": "ipm"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_an_interrupted_run_goes_on_from_its_checkpoint_to_the_same_bits(
    tmp_path, monkeypatch, settings
):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_TIME_SHARE", 1e9)
    settings, counted = {"images": 100, "rounds": 4, **settings}, []

    def keep_the_third_round(rounds):
        counted.append(rounds)
        if sum(counted) == 3:
            shutil.copy(tmp_path / "latest", tmp_path / "third")

    whole = run(saved=tmp_path / "latest", count=keep_the_third_round, **settings)
    resumed = run(saved=tmp_path / "third", count=counted.append, **settings)
    assert counted[-2:] == [3, 1]
    for table in ("rounds", "clients", "summary"):
        pd.testing.assert_frame_equal(
            *(getattr(r, table) for r in (whole, resumed)), check_exact=True
        )


def test_a_format_1_checkpoint_still_resumes(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "tiny", tiny_model)
    sample = Path(__file__).parents[1] / "samples" / "format-1" / "trust-run.checkpoint"
    resumed = run(saved=Path(shutil.copy(sample, tmp_path)), count=(counted := []).append, **TINY)
    assert counted == [2, 1]
    pd.testing.assert_frame_equal(resumed.clients, run(**TINY).clients, atol=1e-3)
