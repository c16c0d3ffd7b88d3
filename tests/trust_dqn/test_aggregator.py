import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from fedcore.errors import InputError
from fedcore.state import save_state
from trust_dqn.defense.aggregator import TrustAggregator, Update
from trust_dqn.defense.controllers import threshold
from trust_dqn.defense.trained import Trained

SAMPLES = Path(__file__).parents[1] / "samples" / "format-1"


def examples(count, seed, shape=(12,)):
    patterns = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(4, [count], generator=generator)
    return patterns[labels] + torch.randn(count, *shape, generator=generator), labels


class Federation:
    """A user's own loop, on a model and data that the shipped weights never met."""

    def __init__(self, device="cpu", weights=None):
        torch.manual_seed(0)
        layers = nn.Linear(12, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 4)
        self.model, self.device, self.draws = nn.Sequential(*layers).to(device), device, 1
        self.aggregator = TrustAggregator(self.model, examples(300, 1), weights=weights)

    def update(self, poison=False):
        self.draws += 1
        local, (inputs, labels) = copy.deepcopy(self.model), examples(320, self.draws)
        inputs, labels = inputs.to(self.device), (3 - labels if poison else labels).to(self.device)
        for batch, truth in zip(inputs.split(32), labels.split(32), strict=True):
            local.zero_grad()
            nn.functional.cross_entropy(local(batch), truth).backward()
            for parameter in local.parameters():
                parameter.data -= 0.05 * parameter.grad
        return Update(local.state_dict(), 320)

    def round(self, **others):
        """Four honest clients, and `others`: an update, or whether the client poisons."""
        updates = {client: self.update() for client in (7, 8, 9, 1003)}
        updates |= {c: self.update(u) if isinstance(u, bool) else u for c, u in others.items()}
        state, verdicts = self.aggregator.aggregate(self.model.state_dict(), updates)
        self.model.load_state_dict(state)
        return verdicts


def test_a_controller_cant_keep_an_update_that_is_believed_poisoned(tmp_path):
    never_reduces = threshold(2).policy()
    Trained(Trained.load().evidence, {"dqn": never_reduces}).save(tmp_path / "weights")
    federation = Federation(weights=tmp_path / "weights")
    eve = [federation.round(eve=poison)["eve"] for poison in [False] * 4 + [True]]
    assert eve[-2].weight > 0.15
    assert eve[-1].belief > 0.9
    assert eve[-1].weight < 0.02


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_good_behavior_banks_nothing_and_a_reformed_client_recovers(device):
    federation = Federation(device)
    rounds = [federation.round(eve=poison) for poison in [False] * 4 + [True] * 2 + [False] * 8]
    weights = [verdicts["eve"].weight for verdicts in rounds]
    assert min(weights[:4]) > 0.15
    assert max(weights[4:6]) < 0.02
    assert weights[-1] > 0.15
    assert rounds[4]["eve"].belief > 0.9
    assert min(verdicts[7].weight for verdicts in rounds) > 0.15


def test_a_record_counts_against_a_client_and_a_new_id_does_not_wipe_it():
    federation = Federation()
    for _ in range(3):
        federation.round(eve=True, bob=False)
    same = federation.update()
    verdicts = federation.round(eve=same, renamed=same, bob=same)
    assert verdicts["renamed"] == verdicts["eve"]
    assert verdicts["eve"].belief > verdicts["bob"].belief
    assert verdicts["eve"].weight < verdicts["bob"].weight


def test_a_saved_state_goes_on_as_the_original_does(tmp_path):
    first, second = Federation(), Federation()
    first.round(eve=True)
    first.aggregator.save(tmp_path / "state")
    second.aggregator.load(tmp_path / "state")
    second.model, second.draws = copy.deepcopy(first.model), first.draws
    assert first.round(eve=False) == second.round(eve=False)


def test_format_1_weights_and_state_still_open():
    federation = Federation()
    weights = SAMPLES / "trust-weights.safetensors"
    federation.aggregator = TrustAggregator(federation.model, examples(300, 1), weights=weights)
    federation.aggregator.load(SAMPLES / "trust-state.safetensors")
    same = federation.update()
    verdicts = federation.round(eve=same, bob=same)
    assert verdicts["eve"].trust < verdicts["bob"].trust


def test_files_of_another_kind_or_a_newer_format_are_refused(tmp_path):
    (tmp_path / "text").write_text("hello")
    save_state(tmp_path / "newer", "the state of a TrustAggregator", 99, {})
    for path, message in (
        (tmp_path / "text", "Can't read"),
        (tmp_path / "missing", "Can't read"),
        (tmp_path / "newer", "newer format 99"),
        (SAMPLES / "trust-weights.safetensors", "holds trained trust-dqn weights"),
    ):
        with pytest.raises(InputError, match=message):
            Federation().aggregator.load(path)


def test_the_order_of_updates_changes_no_bit_and_the_inputs_stay():
    federation = Federation()
    updates = {client: federation.update() for client in (3, "b", np.int64(1), "a")}
    start = federation.model.state_dict()
    before = copy.deepcopy((start, updates))
    one = federation.aggregator.aggregate(start, updates)
    other = Federation().aggregator.aggregate(start, dict(reversed(updates.items())))
    assert one.verdicts == other.verdicts
    torch.testing.assert_close(one.state_dict, other.state_dict, rtol=0, atol=0)
    torch.testing.assert_close((start, updates), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "samples", "reason"),
    [
        ({"0.bias": torch.full([16], torch.nan)}, 1, "0.bias holds NaN"),
        ({"0.bias": torch.full([16], 1e300, dtype=torch.float64)}, 1, "0.bias holds NaN"),
        ({"0.bias": torch.zeros(1)}, 1, "shape (16,)"),
        ({"0.bias": None}, 1, "0.bias is missing"),
        ({"0.bias": torch.zeros(16).to_sparse()}, 1, "dense floating-point"),
        ({"0.bias": torch.zeros(16, dtype=torch.int64)}, 1, "dense floating-point"),
        ({"1.running_var": -torch.ones(16)}, 1, "negative variance"),
        *(({}, samples, "count of samples") for samples in (0, -1, torch.nan, "many", None)),
    ],
)
def test_a_malformed_update_is_dropped_as_if_never_sent(change, samples, reason):
    with_it, without = Federation(), Federation()
    verdicts = with_it.round(bad=Update(with_it.model.state_dict() | change, samples))
    assert reason in verdicts["bad"].dropped
    assert verdicts.pop("bad").weight == 0
    assert verdicts == without.round()
    torch.testing.assert_close(with_it.model.state_dict(), without.model.state_dict())


@pytest.mark.parametrize("updates", [{}, {1: Update("nothing", 1)}])
def test_with_no_usable_update_the_model_is_kept(updates):
    federation = Federation()
    start = federation.model.state_dict()
    torch.testing.assert_close(federation.aggregator.aggregate(start, updates).state_dict, start)


@pytest.mark.parametrize("scale", [1, 1e3, 1e30])
def test_neither_a_huge_update_nor_a_huge_claim_takes_the_model(scale):
    federation = Federation()
    start, honest = copy.deepcopy(federation.model.state_dict()), federation.update().state_dict
    sent = {name: start[name] + scale * (honest[name] - start[name]).abs() for name in start}
    verdicts = federation.round(greedy=Update(sent, 10**400))
    assert verdicts["greedy"].weight < 0.55
    for name in ("0.weight", "1.running_mean"):
        moved = federation.model.state_dict()[name] - start[name]
        assert moved.norm() < 3 * (honest[name] - start[name]).norm()


def test_batch_norm_statistics_are_averaged_and_its_counter_stays_whole():
    model = nn.BatchNorm1d(1)
    start = model.state_dict()
    updates = {
        mean: Update(start | {"running_mean": torch.tensor([mean + 0.0]), "running_var": small}, 5)
        for mean, small in ((0, torch.tensor([0.25])), (2, torch.tensor([0.75])))
    }
    state = TrustAggregator(model, None).aggregate(start, updates).state_dict
    assert (state["running_mean"].item(), state["running_var"].item()) == (1, 0.5)
    assert state["num_batches_tracked"].dtype == torch.int64


class Tagger(nn.Module):
    """Token inputs, tied weights, an infinite constant, and an output that isn't a tensor."""

    def __init__(self):
        super().__init__()
        self.embedding, self.output = nn.Embedding(4, 6), nn.Linear(6, 4)
        self.output.weight = self.embedding.weight
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, tokens):
        return {"logits": self.output(self.embedding(tokens).mean(1))}


def conv_net(*tail):
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding="same"), nn.ReLU(), *tail)


@pytest.mark.parametrize(
    ("build", "inputs", "options"),
    [
        (Tagger, torch.arange(120).view(40, 3) % 4, {"logits": lambda output: output["logits"]}),
        (lambda: nn.Linear(3, 1), torch.randn(40, 3), {"logits": lambda z: torch.cat([-z, z], 1)}),
        (lambda: conv_net(nn.Flatten(), nn.Linear(192, 2)), torch.randn(40, 1, 6, 8), {}),
        (
            lambda: conv_net(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
            torch.randn(40, 1, 6, 8),
            {},
        ),
        *(
            (lambda kind=kind: nn.Linear(3, 2, dtype=kind), torch.randn(40, 3).to(kind), {})
            for kind in (torch.float64, torch.bfloat16)
        ),
    ],
)
def test_any_module_that_all_clients_agree_on_comes_back(build, inputs, options):
    model, agreed = build(), build().state_dict()
    aggregator = TrustAggregator(model, (inputs, torch.arange(40) % 2), **options)
    outcome = aggregator.aggregate(model.state_dict(), dict.fromkeys("abc", Update(agreed, 9)))
    torch.testing.assert_close(outcome.state_dict, dict(agreed), rtol=1e-2, atol=1e-6)
    assert [verdict.weight for verdict in outcome.verdicts.values()] == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("outputs", "validation", "options", "message"),
    [
        (1, (torch.ones(5, 3), torch.zeros(5).long()), {}, "Pass logits="),
        (2, (torch.ones(5, 3), torch.zeros(5)), {}, "whole class number"),
        (2, (torch.ones(5, 3), torch.zeros(4).long()), {}, "one whole class number for each"),
        (2, (torch.ones(5, 3), torch.arange(5)), {}, "between 0 and 1"),
        (2, (torch.ones(5, 3) / 0, torch.zeros(5).long()), {}, "NaN or infinity"),
        (2, None, {"signals": "extended"}, "needs a validation set"),
        (2, None, {"controller": "best"}, "choose from"),
    ],
)
def test_the_servers_own_mistakes_are_named(outputs, validation, options, message):
    with pytest.raises(InputError, match=message):
        TrustAggregator(nn.Linear(3, outputs), validation, **options)
