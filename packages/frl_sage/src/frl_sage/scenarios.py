"""The game as a run plays it: tiered weights, costs that may be redrawn, and both sides' moves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcore.seeding import numpy_stream
from frl_sage.budget import Budget
from frl_sage.config import Config
from frl_sage.game import Game, Outcome, Strategy, play

# Each damage weight, and the percentage of clients with that weight or more.
_TIERS = {10.0: 8, 6.0: 20, 3.0: 50, 1.5: 100}
_COSTS = (0.5, 1.5)


class Play(NamedTuple):
    game: Game
    outcome: Outcome


def damage_weights(clients: int) -> NDArray[np.float64]:
    """Heaviest first.

    >>> np.unique(damage_weights(25), return_counts=True)
    (array([ 1.5,  3. ,  6. , 10. ]), array([12,  8,  3,  2]))
    """
    tier_ends = [-(-clients * percent // 100) for percent in _TIERS.values()]
    return np.repeat(list(_TIERS), np.diff([0, *tier_ends]))


def draw_game(config: Config, draw: int) -> Game:
    rng = numpy_stream(config.seed, "costs", draw)
    defense_cost, attack_cost = rng.uniform(*_COSTS, (2, config.clients))
    return Game(
        damage_weight=damage_weights(config.clients),
        defense_cost=defense_cost,
        attack_cost=attack_cost,
        defense_budget=Budget.parse(config.defense_budget).amount(defense_cost.sum()),
        attack_budget=Budget.parse(config.attack_budget).amount(attack_cost.sum()),
        single_target=config.scenario.startswith("single"),
        objective=config.objective,
    )


def play_rounds(config: Config, strategy: Strategy | None) -> Iterator[Play]:
    """Each round's game and its outcome. With no strategy, nobody defends and nobody attacks."""
    failures = numpy_stream(config.seed, "protection-failure")
    misjudged = numpy_stream(config.seed, "weight-noise").lognormal(
        0, config.weight_noise, config.clients
    )
    pace = config.steps_per_round if config.scenario.endswith("shuffle") else 0
    for draw, rounds in groupby(
        done * pace // config.shuffle_steps for done in range(config.rounds)
    ):
        game = draw_game(config, draw)
        if strategy is None:
            nobody = np.zeros(config.clients, bool)
            peace = Outcome(
                defended=nobody,
                attacked=nobody,
                damage=0.0,
                defender_utility=0.0,
                attacker_utility=0.0,
            )
            yield from (Play(game, peace) for _ in rounds)
            continue
        believed = replace(game, damage_weight=game.damage_weight * misjudged)
        planned = play(game, strategy(believed, numpy_stream(config.seed, "strategy", draw)))
        for _ in rounds:
            failed = planned.defended & (
                failures.random(config.clients) < config.protection_failure
            )
            yield Play(game, _after_failures(game, planned, failed) if failed.any() else planned)


def _after_failures(game: Game, planned: Outcome, failed: NDArray[np.bool_]) -> Outcome:
    """The attacker responds to the protection that holds; the defender has paid for all of it."""
    outcome = play(game, planned.defended & ~failed)
    utility = outcome.defender_utility - game.defense_cost[failed].sum()
    return replace(outcome, defended=planned.defended, defender_utility=utility)
