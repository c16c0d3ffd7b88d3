import numpy as np
import pytest
import torch
from flwr.server.strategy import aggregate as flower
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import HDBSCAN
from sklearn.metrics.pairwise import cosine_distances
from torch import nn

from fedcore import robust
from trust_dqn.defense import baselines
from trust_dqn.defense.global_model import GlobalModel, Probe
from trust_dqn.defense.protocol import Submissions

seeds = st.integers(0, 10**6)


def draw(seed, clients=11, size=20):
    return np.random.default_rng(seed).normal(size=(clients, size))


def sent(updates, weights=None, own=None):
    updates = torch.tensor(np.array(updates), dtype=torch.float32)
    probe = Probe(nn.Linear(updates.shape[1], 1, bias=False), torch.empty(0), torch.empty(0))
    weights = torch.zeros(updates.shape[1]) if weights is None else torch.tensor(weights).float()
    model = GlobalModel(weights, probe, lambda count: torch.tensor(own))
    return Submissions(range(len(updates)), updates, torch.ones(len(updates)), model)


@given(seeds, st.integers(1, 2))
def test_classical_rules_match_flower(seed, f):
    points = draw(seed)
    updates, results = torch.tensor(points), [([row], 1) for row in points]
    for ours, (theirs,) in (
        (robust.median(updates), flower.aggregate_median(results)),
        (robust.trimmed_mean(updates, f), flower.aggregate_trimmed_avg(results, (f + 0.1) / 11)),
        (robust.krum(updates, f), flower.aggregate_krum(results, f, 0)),
        (robust.multi_krum(updates, f), flower.aggregate_krum(results, f, 11 - f)),
    ):
        np.testing.assert_allclose(ours, theirs)


@given(seeds)
def test_bulyan_matches_flower(seed):
    # With f below 3 the last pick is a tie, which Flower settles by the order of the clients.
    points = draw(seed, 17)
    results = [([row], 1) for row in points]
    (theirs,) = flower.aggregate_bulyan(results, 3, flower.aggregate_krum, to_keep=0)
    np.testing.assert_allclose(robust.bulyan(torch.tensor(points), 3), theirs)


def test_fltrust_by_hand():
    verdict = baselines.fltrust(sent([[30, 0], [3, 4], [-1, 0], [0, 0]], own=[2.0, 0.0]))
    assert verdict.weights.tolist() == pytest.approx([1 / 1.6, 0.6 / 1.6, 0, 0])
    assert verdict.update.tolist() == pytest.approx([(2 + 0.6 * 1.2) / 1.6, 0.6 * 1.6 / 1.6])


def test_foolsgold_removes_sybils_even_when_they_differ_in_a_later_round():
    defense, updates = baselines.FoolsGold(), np.eye(5)
    updates[3:] = 10 * updates[4]
    assert defense(sent(updates)).weights.tolist() == pytest.approx([1 / 3] * 3 + [0, 0])
    assert defense(sent(np.eye(5))).weights.tolist() == pytest.approx([1 / 3] * 3 + [0, 0])


@given(seeds, st.integers(3, 12))
def test_flames_cluster_is_hdbscans(seed, clients):
    distances = cosine_distances(draw(seed, clients, 4))
    peer = HDBSCAN(clients // 2 + 1, 1, metric="precomputed", allow_single_cluster=True, copy=True)
    ours = baselines.majority_cluster(torch.tensor(distances))
    assert ours.tolist() == (peer.fit_predict(distances) == 0).tolist()


def test_flame_clips_to_the_median_norm_and_adds_a_thousandth_of_it_as_noise():
    updates = np.outer([1, 2, 8, -3, -3], np.ones(10_000)) / 100
    verdict = baselines.Flame(0)(sent(updates))
    assert verdict.weights.tolist() == pytest.approx([1 / 3] * 3 + [0, 0])
    assert verdict.update.mean() == pytest.approx(0.02, rel=0.01)
    assert verdict.update.std() == pytest.approx(0.003, rel=0.05)


@given(seeds)
def test_alignins_matches_a_plain_loop(seed):
    (weights, *updates), scores = draw(seed, 8, 200), []
    majority, lengths = np.sign(np.sign(updates).sum(0)), np.linalg.norm(updates, axis=1)
    for update, length in zip(updates, lengths, strict=True):
        top = np.argsort(-abs(update))[:60]
        cosine = update @ weights / length / np.linalg.norm(weights)
        scores.append([cosine, np.mean(np.sign(update[top]) == majority[top])])
    kept = (abs(scores - np.median(scores, 0)) < np.std(scores, 0)).all(1)
    clipped = updates * np.minimum(1, np.median(lengths[kept]) / lengths)[:, None]
    ours = baselines.alignins(sent(updates, weights)).update
    np.testing.assert_allclose(ours, clipped[kept].mean(0), atol=1e-5)
