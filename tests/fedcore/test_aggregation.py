import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from fedcore import robust
from fedcore.aggregation import fedavg
from fedcore.errors import InputError
from fedcore.robust import RULES

seeds = st.integers(0, 2**32 - 1)
every_rule = pytest.mark.parametrize("rule", [r.aggregate for r in RULES.values()], ids=list(RULES))


def draw(seed, clients=11, size=5):
    return torch.tensor(np.random.default_rng(seed).normal(size=(clients, size)))


def krum_order(points, f):
    distances = np.sort(((points[:, None] - points) ** 2).sum(2))
    scores = distances[:, 1 : 1 + max(len(points) - f - 2, 1)].sum(1)
    return np.lexsort((distances.sum(1), scores.round(9)))


@given(seeds, st.integers(1, 80))
def test_fedavg_is_the_weighted_mean(seed, clients):
    updates, weights = draw(seed, clients), draw(seed + 1, clients)[:, 0].abs()
    np.testing.assert_allclose(fedavg(updates, weights), np.average(updates, 0, weights))


def test_zero_weights_keep_the_model():
    assert fedavg(draw(0), torch.zeros(11)).tolist() == [0] * 5


@given(seeds, st.integers(7, 12))
def test_coordinate_rules_match_numpy_and_scipy(seed, clients):
    updates = draw(seed, clients)
    np.testing.assert_allclose(robust.median(updates), np.median(updates, 0))
    expected = stats.trim_mean(updates, 2.01 / clients)
    np.testing.assert_allclose(robust.trimmed_mean(updates, 2), expected)


@given(seeds, st.integers(0, 2))
def test_krum_family_matches_plain_loops(seed, f):
    updates = draw(seed)
    points = updates.numpy()
    order = krum_order(points, f)
    np.testing.assert_allclose(robust.krum(updates, f), points[order[0]])
    np.testing.assert_allclose(robust.multi_krum(updates, f), points[order[: 11 - f]].mean(0))

    left, picked = list(points), []
    while len(picked) < 11 - 2 * f:
        picked.append(left.pop(krum_order(np.array(left), f)[0]))
    expected = [
        np.mean(sorted(column, key=lambda x: abs(x - np.median(column)))[: 11 - 4 * f])
        for column in np.transpose(picked)
    ]
    np.testing.assert_allclose(robust.bulyan(updates, f), expected)


@given(seeds)
def test_geometric_median_minimizes_the_sum_of_distances(seed):
    updates = draw(seed)
    best = optimize.minimize(
        lambda x: np.linalg.norm(updates.numpy() - x, axis=1).sum(), np.zeros(5)
    )
    assert (updates - robust.geometric_median(updates)).norm(dim=1).sum() < best.fun * 1.0001


def test_norm_clipping_cuts_to_the_median_norm():
    updates = torch.tensor([[1.0, 0], [0, 2], [-30, 40]])
    np.testing.assert_allclose(robust.norm_clipping(updates), [-0.2 / 3, 3.6 / 3], rtol=1e-5)


@every_rule
@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_an_update_that_is_not_finite_is_dropped(rule, poison):
    updates = draw(1, 12)
    updates[4, 2] = poison
    torch.testing.assert_close(rule(updates, 2), rule(updates[torch.arange(12) != 4], 2))
    assert rule(torch.full((11, 3), poison), 2).tolist() == [0, 0, 0]


@every_rule
@given(seeds)
def test_order_and_batch_mates_do_not_matter(rule, seed):
    updates = draw(seed)
    order = np.random.default_rng(seed).permutation(11)
    together = rule(torch.stack([updates[order], draw(seed + 1)]), 2)
    torch.testing.assert_close(together[0], rule(updates, 2))


@pytest.mark.parametrize("name", sorted(RULES.keys() - {"fedavg"}))
def test_robust_rules_withstand_huge_updates(name):
    updates = draw(2).float()
    updates[:2] = 1e30
    assert RULES[name].aggregate(updates, 2).norm() < 5


@pytest.mark.parametrize(("name", "clients", "needed"), [("krum", 3, 5), ("bulyan", 5, 7)])
def test_too_few_updates_are_refused_with_the_count_needed(name, clients, needed):
    with pytest.raises(InputError, match=f"needs {needed} updates"):
        RULES[name].attackers(name, clients, 1)


def test_default_attackers_are_as_many_as_the_rule_bears():
    assert [RULES[name].attackers(name, 25, None) for name in ("krum", "bulyan")] == [10, 5]
