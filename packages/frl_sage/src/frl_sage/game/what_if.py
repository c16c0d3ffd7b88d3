"""What a budget is worth, and what wrong weights would cost."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.errors import InputError
from frl_sage.game.attacker import play
from frl_sage.game.model import Game
from frl_sage.game.numerics import Floats, Mask
from frl_sage.game.solver import Plan, certify, least_loss, solve


def budget_curve(game: Game, points: int = 13, time_limit: float = 30) -> dict[float, Plan]:
    """Plans for budgets from 0 up to where more money stops helping, and for the game's own.

    All searches share `time_limit`.
    """

    def plan_for(budget: float) -> Plan:
        priced = replace(game, defense_budget=budget)
        return solve(priced, time_limit / (points + 2), try_slsqp=False)

    unlimited = plan_for(float(game.defense_cost.sum()))
    useful = max(float(game.defense_cost @ unlimited.defended), game.defense_budget)
    budgets = np.linspace(0, useful, points)
    budgets = budgets[~np.isclose(budgets, game.defense_budget, atol=0)]
    curve: dict[float, Plan] = {}
    previous = None
    for budget in sorted({*budgets.tolist(), game.defense_budget}):
        plan = plan_for(budget)
        if previous and previous.loss < plan.loss:  # A search that was cut short fell behind.
            plan = certify(previous, -plan.bound)
        curve[budget] = previous = plan
    return curve


@dataclass(frozen=True, eq=False)
class Regret:
    """For each draw of the true weights: a plan's loss, and the least loss of any plan."""

    loss: Floats
    least_loss: Floats
    proved: bool
    """If False, `least_loss` holds lower bounds, so the regret may be overstated."""

    @property
    def amounts(self) -> Floats:
        return self.loss - self.least_loss


def regret(
    game: Game,
    defended: Mask,
    error: float,
    *,
    draws: int = 30,
    seed: int = 0,
    time_limit: float = 30,
) -> Regret:
    """What `defended` loses beyond the best plan if each weight is off by up to the share `error`.

    Errors are uniform and independent, and the attacker knows the true weights. All searches share
    `time_limit`.
    """
    if not 0 <= error <= 1 or draws < 1:
        raise InputError(f"regret needs an error from 0 to 1 and a draw, not {error} and {draws}")
    rng = np.random.default_rng(seed)
    losses, least_losses, proved = [], [], True
    for _ in range(draws):
        factors = rng.uniform(1 - error, 1 + error, game.n_clients)
        truth = replace(game, damage_weight=game.damage_weight * factors)
        bound, reached = least_loss(truth, time_limit / draws)
        ours = certify(play(truth, defended), bound)
        losses.append(ours.loss)
        least_losses.append(-ours.bound)
        proved &= reached
    return Regret(np.array(losses), np.array(least_losses), proved)
