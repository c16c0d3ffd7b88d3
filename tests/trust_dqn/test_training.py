"""The signals on real poison, and the fit of the belief and the controllers."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special
from sklearn.linear_model import Ridge
from torch import nn

from fedcore.config import read_settings
from fedcore.errors import InputError
from fedcore.metrics import calibration_error, roc_auc
from fedcore.results import Results
from fedcore.sweep import Resources
from trust_dqn.config import Config
from trust_dqn.defense import trained
from trust_dqn.defense.controllers import Frozen
from trust_dqn.defense.global_model import GlobalModel, Probe
from trust_dqn.defense.layout import Layout
from trust_dqn.defense.protocol import Submissions
from trust_dqn.defense.signals import Observation
from trust_dqn.defense.signals.last_layer import implied_errors, pull
from trust_dqn.defense.signals.outputs import balanced_loss
from trust_dqn.defense.trained import Trained
from trust_dqn.simulation.data.shapes import draw_shapes
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.federation import simulate
from trust_dqn.study import plan, sweep
from trust_dqn.training import belief_fit, held_out, pipeline
from trust_dqn.training.controller_fit import decisions, fit_policies
from trust_dqn.training.curriculum import FIRST_SEED, lessons
from trust_dqn.training.traces import Round, read_traces

ROOT = Path(__file__).parents[2]
SMALL = {"dataset": "shapes", "device": "cpu", "precision": "float32", "validation_size": 200}


def clients(**settings):
    config = Config(**SMALL | {"rounds": 2, "clients": 16, "participation": 0.32} | settings)
    rows = simulate(config, draw_shapes(), Extensions(), Resources()).clients
    return rows.query("selected == 1")


@pytest.mark.parametrize(
    ("signal", "attack"),
    [
        ("spatial", {"trigger_position": (9, 20), "target": 6, "backdoor_fraction": 0.3}),
        ("novelty", {"attack": "blended", "backdoor_fraction": 0.3}),
        ("scale", {"attack": "gradient-push"}),
    ],
)
def test_a_signal_singles_out_the_attack_that_it_is_for(signal, attack):
    rows = clients(alpha=5, **attack)
    assert rows.loc[rows.groupby("round")[signal].idxmax(), "malicious"].tolist() == [1, 1]


def test_signals_of_positions_are_masked_after_global_pooling():
    rows = clients(model="resnet", rounds=1)
    assert rows[["spatial", "residual"]].isna().all(axis=None)
    assert rows[["novelty", "relabeling", "pull", "belief"]].notna().all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_pull_tells_wrong_labels_from_skewed_ones(seed):
    """It needs a global model that has learned which examples are unlike a class."""
    torch.manual_seed(seed)
    centers, model = (
        torch.randn(6, 12),
        nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 6)),
    )
    layout = Layout.of(model)

    def examples(count, skew):
        labels = torch.multinomial(torch.tensor([skew, 1, 1, 1, 1, 1.0]), count, True)
        return centers[labels] + torch.randn(count, 12), labels

    def train(network, skew=1, relabeled=0):
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for _ in range(60):
            inputs, labels = examples(32, skew)
            labels[:relabeled] = 0
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs), labels).backward()
            optimizer.step()
        return layout.flatten(network.state_dict())

    start, clients = train(model), [(1, 0), (5, 0), (30, 0), (0.01, 0), (1, 3)]
    updates = torch.stack([train(copy.deepcopy(model), *client) for client in clients]) - start
    shared = GlobalModel(start, Probe(model, *examples(300, 1)))
    *honest, poisoned = pull(Submissions(range(5), updates, torch.ones(5), shared))["pull"].value
    assert poisoned > max(honest) + 0.3


def test_implied_errors_are_those_of_ridge_regression():
    rng = np.random.default_rng(0)
    features, update = rng.normal(1, size=(30, 8)), rng.normal(size=(3, 8))
    ridge = Ridge(0.03 * np.square(features).sum() / 8, fit_intercept=False)
    ours = implied_errors(torch.tensor(update), torch.tensor(features))
    np.testing.assert_allclose(ours.T, ridge.fit(features.T, update.T).coef_, atol=1e-9)


def test_the_balanced_loss_is_the_least_over_all_biases():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal([5, 0, -2], size=(60, 3)), rng.integers(3, size=60)
    best = optimize.minimize(
        lambda bias: -special.log_softmax(logits + bias, 1)[range(60), labels].mean(), np.zeros(3)
    )
    assert balanced_loss(torch.tensor(logits), torch.tensor(labels)) == pytest.approx(
        best.fun, 1e-3
    )


def invented_traces(seed, count):
    """Poison raises the one anomaly by two standard deviations."""
    rng = np.random.default_rng(seed)

    def one_round():
        malicious = rng.random(10) < 0.2
        anomaly = rng.normal(0.3 + 0.2 * malicious, 0.1)
        observation = Observation({"direction": anomaly}, {"size": np.zeros(10)}, np.zeros(10))
        return Round(list(range(10)), malicious, "backdoor", observation)

    return [[one_round() for _ in range(20)] for _ in range(count)]


def test_the_fitted_belief_is_near_bayes_rule_and_its_threshold_removes_poison():
    fitted, tested, signals = invented_traces(0, 10), invented_traces(1, 10), ("direction",)
    evidence = {signals: belief_fit.fit_evidence(fitted, signals)}
    _, belief = belief_fit.replay(tested, evidence)
    rounds = [round_ for trace in tested for round_ in trace]
    truth = np.concatenate([round_.malicious for round_ in rounds])
    anomaly = np.concatenate([round_.observation.anomalies["direction"] for round_ in rounds])
    assert abs(belief - special.expit(np.log(0.25) + 20 * (anomaly - 0.4))).mean() < 0.03
    assert calibration_error(truth, belief) < 0.03
    assert roc_auc(truth, belief) > 0.9

    controller = Frozen(fit_policies(fitted[:2], evidence, [])["threshold"])
    trust = pd.DataFrame(decisions(tested, evidence, controller, "directional"))["trust"]
    assert trust[truth].mean() < trust[~truth].mean() - 0.25


def test_held_out_fits_never_see_the_attack_that_they_judge(monkeypatch):
    def fit_evidence(fitted, signals):
        seen.append({round_.family for trace in fitted for round_ in trace})
        return Trained.load().evidence[signals]

    monkeypatch.setattr(held_out, "fit_evidence", fit_evidence)
    rows = Results(ROOT / "experiments/results/trust-train").clients
    seen, traces = [], read_traces(rows.query("seed < 1003 and family in ['dba', 'alie']"))
    assert held_out.leave_families_out(traces)["family"].tolist() == ["alie", "dba"]
    assert seen == [{"dba"}] * 3 + [{"alie"}] * 3
    updates = sum(len(round_.clients) for trace in traces for round_ in trace)
    counts = held_out.compare_controllers(traces)["controller"].value_counts()
    assert counts.to_dict() == {"dqn": updates, "threshold": updates}


def test_trained_weights_serve_a_run_and_never_replace_a_strangers_file(tmp_path, monkeypatch):
    monkeypatch.setattr(belief_fit, "_STEPS", 3)
    planned = [lesson for lesson in lessons(1, **SMALL) if lesson.config.clients == 20]
    (tmp_path / "weights.safetensors").write_text("my own model")
    with pytest.raises(InputError, match="isn't ours"):
        pipeline.train(planned, tmp_path)
    path = pipeline.train(planned, tmp_path / "new", jobs=1)[-1]
    assert Trained.load(path).evidence.keys() == Trained.load().evidence.keys()
    settings = SMALL | {"rounds": 1, "clients": 40, "participation": 0.1}
    runs = sweep([Config(**settings, weights=w) for w in (path, None)], tmp_path / "runs", jobs=1)
    assert runs.summary["weights"].nunique() == 2


def test_an_adaptive_run_is_identified_by_the_weights_that_it_evades(monkeypatch):
    configs = Config.grid(attack="adaptive", defense=["fedavg", "oracle"], **SMALL)
    before = [run.id for run in plan(configs)]
    monkeypatch.setattr(
        trained, "SHIPPED", ROOT / "tests/samples/format-1/trust-weights.safetensors"
    )
    assert [run.id in before for run in plan(configs)] == [False, True]


def test_no_study_reports_a_seed_that_was_trained_on():
    assert min(lesson.config.seed for lesson in lessons()) == FIRST_SEED
    for path in ROOT.glob("experiments/trust-*.toml"):
        study = read_settings(path)
        for part in (study, *study.get("case", [])):
            assert max(run.seed for run in Config.grid(seed=part.get("seed", 0))) < FIRST_SEED
