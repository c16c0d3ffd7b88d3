"""Games too large for brute force: proofs, limits, hard knapsacks and what-if questions."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fedcore.errors import InputError
from frl_sage.game import STRATEGIES, Game, budget_curve, effort, play, regret, solve, solver
from frl_sage.game.attacker import Attacker
from frl_sage.game.effort import Effort
from frl_sage.game.enumeration import enumeration
from frl_sage.game.search import Search
from frl_sage.game.shortlist import Decision, shortlist


def tiered(clients, seed=0, share=0.2, *, decimals=15, **changes):
    rng = np.random.default_rng(seed)
    defense_cost, attack_cost = rng.uniform(0.5, 1.5, (2, clients)).round(decimals)
    game = Game(
        damage_weight=rng.choice([10, 6, 3, 1.5], clients, p=[0.08, 0.12, 0.3, 0.5]),
        defense_cost=defense_cost,
        attack_cost=attack_cost,
        defense_budget=share * defense_cost.sum(),
        attack_budget=0.3 * attack_cost.sum(),
    )
    return replace(game, **changes)


def loss_of(strategy, game):
    return play(game, STRATEGIES[strategy](game, np.random.default_rng(0))).loss


@pytest.mark.parametrize("objective", ["damage", "net-gain"])
@pytest.mark.parametrize(("clients", "share"), [(18, 0.3), (30, 0.1), (100, 0.015)])
def test_the_search_equals_enumeration(clients, share, objective):
    for seed in range(6):
        game = tiered(clients, seed, share, decimals=[0, 1, 15][seed % 3], objective=objective)
        search = Search(Attacker(game), Effort())
        search.run()
        assert search.proved
        assert search.loss == pytest.approx(play(game, enumeration(game)).loss, rel=1e-10)


@pytest.mark.parametrize("decimals", [0, 2, 15])
def test_hundreds_of_clients_are_proved_in_any_unit_of_money(decimals):
    game = tiered(300, decimals=decimals)
    plan = solve(game)
    assert (plan.optimal, plan.gap, plan.bound) == (True, 0, plan.defender_utility)
    assert plan.loss < loss_of("greedy", game) + 1e-9
    for unit in (1e-7, 3.7e9):
        scaled = solve(game.in_units_of(unit))
        assert scaled.defended.tolist() == plan.defended.tolist()
        assert scaled.loss * unit == pytest.approx(plan.loss, rel=1e-11)


@pytest.mark.parametrize("work", [0, 30_000, 200_000])
def test_a_search_cut_short_claims_nothing_and_beats_the_heuristics(work, monkeypatch):
    game = tiered(80, seed=1)
    optimum = solve(game).defender_utility
    monkeypatch.setattr(solver, "Effort", lambda **_: Effort(work=work))
    plan = solve(game)
    assert not plan.optimal
    assert plan.defender_utility <= optimum < plan.bound
    assert plan.loss <= min(loss_of(name, game) for name in ("greedy", "slsqp", "none"))


def test_ten_thousand_clients_get_a_tight_bound_within_the_time_limit():
    game, start = tiered(10_000), time.monotonic()
    plan = solve(game, time_limit=2)
    assert time.monotonic() - start < 10
    assert plan.exact
    assert plan.gap < 0.01


def test_training_ignores_the_clock(monkeypatch):
    game = tiered(200)
    expected = STRATEGIES["stackelberg"](game, None)
    hours = iter(range(0, 10**12, 3600))
    monkeypatch.setattr(effort.time, "monotonic", lambda: next(hours))
    assert STRATEGIES["stackelberg"](game, None).tolist() == expected.tolist()


def test_a_subset_sum_attacker_is_exact():
    game = tiered(32, share=0)
    game = replace(game, damage_weight=2 * game.attack_cost)
    halves = [np.zeros(1), np.zeros(1)]
    for index, cost in enumerate(game.attack_cost):
        halves[index % 2] = np.append(halves[index % 2], halves[index % 2] + cost)
    first, second = np.sort(halves[0]), halves[1][halves[1] <= game.attack_budget]
    best = (second + first[np.searchsorted(first, game.attack_budget - second) - 1]).max()
    outcome = play(game, np.zeros(32, dtype=bool))
    assert outcome.exact
    assert outcome.attacker_utility == pytest.approx(best, rel=1e-11)


def test_a_knapsack_too_hard_to_finish_is_flagged_in_bounded_memory():
    game = tiered(600, share=0)
    # All targets are worth the same, so the tie rule asks for a subset sum of 200 costs.
    budget = np.sort(game.attack_cost)[:200].sum() + 0.7
    game = replace(game, damage_weight=game.attack_cost + 1, attack_budget=budget)
    tracemalloc.start()
    plan = solve(game, time_limit=0.5)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**29
    assert (plan.exact, plan.optimal) == (False, False)
    assert game.attack_cost @ plan.attacked <= game.attack_budget * (1 + 1e-12)
    assert plan.attacked.sum() == 200


@pytest.mark.parametrize("frontier", [4, 8192])
def test_the_shortlist_holds_every_choice_below_its_threshold(frontier, monkeypatch):
    monkeypatch.setattr("frl_sage.game.shortlist._MIN_FRONTIER", frontier)
    rng = np.random.default_rng(0)
    penalty, cost = rng.random(12), rng.uniform(-1, 1, 12)
    decisions = [Decision(*np.array([[0, p], [0, c]])) for p, c in zip(penalty, cost, strict=True)]
    choices, threshold = shortlist(
        decisions, budget=0.3, price=2, limit=3, width=32, effort=Effort()
    )
    every = np.arange(2**12)[:, None] >> np.arange(12) & 1
    left = 0.3 - every @ cost
    wanted = every[(left >= 0) & (every @ penalty + 2 * left < threshold - 1e-12)]
    assert len(wanted) >= (32 if frontier > 4 else 1)
    assert set(map(tuple, wanted)) <= set(map(tuple, choices.T))
    assert (cost @ choices <= 0.3).all()


def test_solvers_refuse_what_they_cannot_finish():
    with pytest.raises(InputError, match="at most 500 clients"):
        loss_of("slsqp", tiered(501))
    with pytest.raises(InputError, match="too many defenses"):
        loss_of("enumeration", tiered(100))


def test_the_budget_curve_runs_from_nothing_to_saturation():
    game = tiered(20)
    curve = budget_curve(game)
    losses = [plan.loss for plan in curve.values()]
    assert losses == sorted(losses, reverse=True)
    assert curve[0].loss == loss_of("none", game)
    assert curve[game.defense_budget].loss == pytest.approx(solve(game).loss)
    assert losses[-1] == pytest.approx(solve(replace(game, defense_budget=1e6)).loss)


def test_regret_is_the_loss_beyond_the_best_plan_for_the_true_weights():
    game = Game(
        damage_weight=[10, 10],
        defense_cost=[1, 1],
        attack_cost=[1, 1],
        defense_budget=1,
        attack_budget=2,
    )
    first = np.array([True, False])
    assert not regret(game, first, 0).amounts.any()
    found = regret(game, first, 0.5, draws=20, seed=3)
    truth = 10 * np.random.default_rng(3).uniform(0.5, 1.5, (20, 2))
    assert found.proved
    assert found.amounts == pytest.approx(np.maximum(truth[:, 1] - truth[:, 0], 0))
