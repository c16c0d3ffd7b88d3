"""Defenders without a guarantee: the paper's two heuristics, and simple baselines."""

import numpy as np
lazy from scipy.optimize import Bounds, LinearConstraint, minimize

from fedcore.errors import InputError
from frl_sage.game.attacker import targets
from frl_sage.game.effort import Effort
from frl_sage.game.knapsack import Knapsack, pack_greedily
from frl_sage.game.model import Game
from frl_sage.game.numerics import Floats, Mask, densest_first, fill, padded

SLSQP_MAX_CLIENTS = 500
"""Each SLSQP step takes cubic time in the number of clients."""

_EXACT_ORACLE_TARGETS = 30  # Algorithm 1 turns greedy above a threshold that it leaves open.


def none(game: Game) -> Mask:
    return np.zeros(game.n_clients, dtype=bool)


def highest_weight(game: Game) -> Mask:
    order = np.argsort(-game.damage_weight, kind="stable")
    return fill(order, game.defense_cost, game.defense_budget)


def cheapest(game: Game) -> Mask:
    order = np.argsort(game.defense_cost, kind="stable")
    return fill(order, game.defense_cost, game.defense_budget)


def random(game: Game, rng: np.random.Generator) -> Mask:
    return fill(rng.permutation(game.n_clients), game.defense_cost, game.defense_budget)


def greedy(game: Game) -> Mask:
    """Algorithm 3: protect by weight per defense cost while the budget lasts, even at a loss."""
    order = densest_first(game.damage_weight, game.defense_cost)
    return fill(order, game.defense_cost, game.defense_budget)


def slsqp(game: Game) -> Mask:
    """Algorithm 4: optimize fractional protection, round at one half, and repair the budget."""
    if game.n_clients > SLSQP_MAX_CLIENTS:
        raise InputError(
            f"slsqp takes at most {SLSQP_MAX_CLIENTS} clients, not {game.n_clients}: "
            "use stackelberg or greedy"
        )
    # SLSQP's tolerances are absolute, so it gets costs of about 1, as in the paper.
    protection = _relaxed_protection(game.in_units_of(float(game.defense_cost.mean()) or 1))
    order = densest_first(game.damage_weight, game.defense_cost)
    order = order[protection[order] >= 0.5]
    defended = none(game)
    defended[order[np.cumsum(game.defense_cost[order]) <= padded(game.defense_budget)]] = True
    return defended


def _relaxed_protection(game: Game) -> Floats:
    cost, value, candidates = game.defense_cost, game.net_value, targets(game)

    def loss_and_gradient(protection: Floats) -> tuple[float, Floats]:
        left = value * (1 - protection)
        hit = candidates[left[candidates] > 0]
        if game.single_target:
            hit = hit[np.argsort(-left[hit], kind="stable")[:1]]
        elif len(candidates) <= _EXACT_ORACLE_TARGETS:
            knapsack = Knapsack(left[hit], game.attack_cost[hit], game.attack_budget)
            hit = hit[knapsack.choose(Effort())[0]]
        else:
            hit = hit[pack_greedily(left[hit], game.attack_cost[hit], game.attack_budget)]
        gradient = cost.copy()
        gradient[hit] -= value[hit]
        return float(cost @ protection + left[hit].sum()), gradient

    share = min(1, game.defense_budget / cost.sum()) if cost.any() else 1
    result = minimize(
        loss_and_gradient,
        np.full(game.n_clients, float(share)),
        jac=True,
        method="SLSQP",
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(cost, ub=game.defense_budget),
        options={"ftol": 1e-6, "maxiter": 100 * game.n_clients},
    )
    return np.asarray(result.x)
