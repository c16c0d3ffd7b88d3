"""Small games whose answers are known by hand."""

import numpy as np
import pytest

from fedcore.errors import InputError
from frl_sage.budget import Budget
from frl_sage.game import STRATEGIES, Game, greedy_attack, heuristics, play
from frl_sage.game.enumeration import enumeration
from frl_sage.game.strategies import paper_rule


def make(weight, attack_cost, attack_budget, defense_cost=None, defense_budget=0, **options):
    return Game(
        damage_weight=weight,
        attack_cost=attack_cost,
        attack_budget=attack_budget,
        defense_cost=np.ones(len(weight)) if defense_cost is None else defense_cost,
        defense_budget=defense_budget,
        **options,
    )


def run(game, strategy="stackelberg"):
    return play(game, STRATEGIES[strategy](game, np.random.default_rng(0)))


def test_the_two_objectives_disagree():
    damage = run(make([1.5], [1], 1, [1], 1))
    assert (damage.defended.tolist(), damage.defender_utility) == ([True], -1)
    net_gain = run(make([1.5], [1], 1, [1], 1, objective="net-gain"))
    assert (net_gain.defended.tolist(), net_gain.damage) == ([False], 1.5)
    assert net_gain.defender_utility == -0.5


def test_real_costs_are_not_rounded():
    assert run(make([10, 10, 10], [0.6, 0.6, 1.4], 1.2)).attacker_utility == pytest.approx(18.8)


def test_decimal_sums_fit_their_budget():
    assert run(make([5, 5], [0.1, 0.2], 0.3)).attacked.all()
    assert run(make([5, 5], [1, 1], 2, [0.1, 0.2], 0.3)).defended.all()


def test_the_greedy_attacker_considers_the_best_single_target():
    game = make([3, 100], [1, 50], 50)
    assert game.net_value @ greedy_attack(game, [False, False]) == 50


def test_plans_face_the_exact_attacker():
    assert run(make([3, 100], [1, 50], 50, [10, 10], 10)).defender_utility == -13


@pytest.mark.parametrize("single_target", [False, True])
def test_ties_go_against_the_defender_and_then_by_index(single_target):
    game = make([3, 4], [1, 2], 2, [5, 0.5], 0.5, single_target=single_target)
    assert run(game, "none").attacked.tolist() == [False, True]
    assert (run(game).defended.tolist(), run(game).defender_utility) == ([False, True], -3.5)
    twins = make([3, 3, 3], [1, 1, 1], 1, single_target=single_target)
    assert run(twins).attacked.tolist() == [True, False, False]


def test_a_target_without_gain_is_left_alone():
    assert not run(make([2, 0], [2, 0], 5)).attacked.any()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_free_items_are_handled(strategy):
    outcome = run(make([4, 2, 0], [0, 0, 0], 0, [0, 1, 0], 0), strategy)
    assert outcome.attacked[1]
    assert outcome.damage == (2 if outcome.defended[0] else 6)


def test_protecting_a_client_can_raise_the_damage():
    game = make([3, 3.5], [0.5, 1.4], 1.4, defense_budget=1)
    assert (play(game, [False, False]).damage, play(game, [True, False]).damage) == (3, 3.5)


def test_the_papers_heuristics_keep_their_faults():
    game = make([10] * 4, [1] * 4, 4, defense_budget=1)
    assert (run(game, "slsqp").defender_utility, run(game).defender_utility) == (-40, -31)
    dear = make([2], [1], 1, [5], 5)
    assert (run(dear, "greedy").defender_utility, run(dear).defender_utility) == (-5, -2)


@pytest.mark.parametrize(
    ("clients", "budget", "solver"),
    [
        (20, 1, enumeration),
        (25, 1.25, heuristics.greedy),
        (25, 9, heuristics.slsqp),
        (101, 1, heuristics.slsqp),
    ],
)
def test_rule_7(clients, budget, solver):
    assert paper_rule(make([3] * clients, [1] * clients, 5, defense_budget=budget)) is solver


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": [1, -1]}, r"damage_weight\[1\]"),
        ({"attack_cost": [np.nan, 1]}, r"attack_cost\[0\]"),
        ({"attack_cost": [1]}, "each client"),
        ({"weight": []}, "one number per client"),
        ({"attack_budget": np.inf}, "attack_budget"),
        ({"defense_budget": "5%"}, "defense_budget"),
        ({"objective": "gain"}, "objective"),
    ],
)
def test_bad_games_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        make(**{"weight": [1, 1], "attack_cost": [1, 1], "attack_budget": 1} | change)


@pytest.mark.parametrize("defended", [[True], [0, 2], [True, True]])
def test_bad_defenses_are_refused(defended):
    with pytest.raises(InputError, match="defense"):
        play(make([2, 2], [1, 1], 1, defense_budget=1), defended)


@pytest.mark.parametrize(
    ("stated", "canonical", "amount"),
    [("5%", "5%", 2), (" 5.0 % ", "5%", 2), ("3.5", "3.5", 3.5), (3, "3", 3), ("-0", "0", 0)],
)
def test_budgets(stated, canonical, amount):
    budget = Budget.parse(stated)
    assert (str(budget), budget.amount(40)) == (canonical, amount)


@pytest.mark.parametrize("stated", ["", "%", "-1", "nan", "inf", "101%", "1,5", "five", True])
def test_bad_budgets_are_refused(stated):
    with pytest.raises(ValueError, match="not a budget"):
        Budget.parse(stated)
