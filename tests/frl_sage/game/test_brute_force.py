"""The solvers against a brute force in exact integers that shares no code with them."""

from itertools import product

import numpy as np
import pytest

from frl_sage.game import STRATEGIES, Game, greedy_attack, play
from frl_sage.game.attacker import Attacker
from frl_sage.game.effort import Effort
from frl_sage.game.search import Search


def draw(seed):
    """A game in whole numbers: tie-heavy for most seeds, and often with zero costs."""
    rng = np.random.default_rng(seed)
    clients, top = rng.integers(1, 13), rng.choice([3, 5, 12, 10**6])
    defense_cost, attack_cost = rng.integers(rng.integers(2), top, (2, clients))
    weight = rng.integers(0, top * rng.choice([2, 6]), clients)
    if seed % 7 == 0:
        weight = attack_cost * rng.integers(1, 4) + rng.integers(3) * (top // 3)
    return {
        "damage_weight": weight,
        "defense_cost": defense_cost,
        "attack_cost": attack_cost,
        "defense_budget": int(rng.uniform(0, 0.8) * defense_cost.sum()),
        "attack_budget": int(rng.uniform(0, 0.8) * attack_cost.sum()),
    }


def brute_force(numbers, single_target, objective):
    """Every affordable defense, the attack that answers it, and the loss."""
    weight, cost = numbers["damage_weight"], numbers["attack_cost"]
    subsets = np.array(list(product([True, False], repeat=len(weight))))
    defenses = subsets[subsets @ numbers["defense_cost"] <= numbers["defense_budget"]]
    allowed = (subsets @ cost <= numbers["attack_budget"]) & ~(subsets @ (weight <= cost))
    attacks = subsets[allowed & (subsets.sum(axis=1) <= (1 if single_target else len(weight)))]
    attacks = attacks[np.lexsort((-(attacks @ weight), -(attacks @ (weight - cost))))]
    bits = 2 ** np.arange(len(weight), dtype=np.int16)
    answers = attacks[((defenses @ bits)[:, None] & (attacks @ bits) == 0).argmax(axis=1)]
    charge = weight if objective == "damage" else weight - cost
    return defenses, answers, defenses @ numbers["defense_cost"] + answers @ charge


def in_unit(numbers, unit, **options):
    return Game(**{name: value * unit for name, value in numbers.items()}, **options)


@pytest.mark.parametrize("objective", ["damage", "net-gain"])
@pytest.mark.parametrize("single_target", [False, True])
def test_exact_solvers_equal_brute_force(single_target, objective):
    for seed in range(150):
        numbers, rng = draw(seed), np.random.default_rng(seed)
        defenses, answers, losses = brute_force(numbers, single_target, objective)
        unit = [1, 0.1, 1e-9, 7e8][seed % 4]
        game = in_unit(numbers, unit, single_target=single_target, objective=objective)
        for name in ("stackelberg", "enumeration"):
            loss = play(game, STRATEGIES[name](game, rng)).loss
            assert loss / unit == pytest.approx(losses.min(), rel=1e-11), (seed, name)
        for row in rng.integers(len(defenses), size=3):
            assert play(game, defenses[row]).attacked.tolist() == answers[row].tolist(), seed


@pytest.mark.parametrize("objective", ["damage", "net-gain"])
def test_branch_and_bound_equals_brute_force_and_its_bounds_hold(objective):
    """`stackelberg` enumerates most games this small, so the search is called directly."""
    for seed in range(400):
        numbers, unit = draw(seed), [1, 0.1, 1e-9, 7e8][seed % 4]
        optimum = brute_force(numbers, False, objective)[2].min()
        game = in_unit(numbers, unit, objective=objective)
        whole, cut_short = (Search(Attacker(game), Effort(work=w)) for w in (np.inf, 100 * seed))
        whole.run()
        cut_short.run()
        assert whole.proved, seed
        assert play(game, whole.best).loss / unit == pytest.approx(optimum, rel=1e-11), seed
        assert cut_short.bound / unit <= optimum * (1 + 1e-10), seed


def test_the_greedy_attacker_gains_at_least_half():
    for seed in range(100):
        game = in_unit(draw(seed), 1)
        nobody = np.zeros(game.n_clients, dtype=bool)
        attacked = greedy_attack(game, nobody)
        assert game.attack_cost @ attacked <= game.attack_budget
        assert 2 * game.net_value @ attacked >= play(game, nobody).attacker_utility


@pytest.mark.parametrize("name", STRATEGIES)
def test_plans_fit_the_budget_and_ignore_the_unit_of_money(name):
    for seed in range(25):
        numbers = draw(seed)
        games = [in_unit(numbers, unit) for unit in (1, 0.01, 3e7)]
        plans = [STRATEGIES[name](game, np.random.default_rng(seed)).tolist() for game in games]
        assert plans[0] == plans[1] == plans[2], seed
        assert numbers["defense_cost"] @ plans[0] <= numbers["defense_budget"]
