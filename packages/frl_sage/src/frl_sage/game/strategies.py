"""Every way to choose a defense, by name."""

from collections.abc import Callable

import numpy as np

from frl_sage.game import heuristics
from frl_sage.game.enumeration import enumeration
from frl_sage.game.model import Game
from frl_sage.game.numerics import Mask
from frl_sage.game.solver import stackelberg

Strategy = Callable[[Game, np.random.Generator], Mask]


def paper_rule(game: Game) -> Callable[[Game], Mask]:
    """Rule (7): enumerate up to 20 clients, be greedy up to 100 on a small budget, else SLSQP."""
    if game.n_clients <= 20:
        return enumeration
    sparse = game.defense_budget < game.defense_cost.min() * game.n_clients / 3
    return heuristics.greedy if game.n_clients <= 100 and sparse else heuristics.slsqp


STRATEGIES: dict[str, Strategy] = {
    "stackelberg": lambda game, _: stackelberg(game),
    "greedy": lambda game, _: heuristics.greedy(game),
    "slsqp": lambda game, _: heuristics.slsqp(game),
    "highest-weight": lambda game, _: heuristics.highest_weight(game),
    "cheapest": lambda game, _: heuristics.cheapest(game),
    "random": heuristics.random,
    "none": lambda game, _: heuristics.none(game),
    "paper": lambda game, _: paper_rule(game)(game),
    "enumeration": lambda game, _: enumeration(game),
}
