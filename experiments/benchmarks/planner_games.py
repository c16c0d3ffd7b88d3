"""The games on which the planner is measured."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from frl_sage.game import Game, Objective


def paper_style_game(clients: int, defense_share: float, seed: int) -> Game:
    """Weights in four tiers, costs from 0.5 to 1.5, and 30% of the attack costs as a budget."""
    rng = np.random.default_rng(seed)
    weight = rng.choice([10, 6, 3, 1.5], clients, p=[0.08, 0.12, 0.3, 0.5])
    defense_cost, attack_cost = rng.uniform(0.5, 1.5, (2, clients))
    return Game(
        damage_weight=weight,
        defense_cost=defense_cost,
        attack_cost=attack_cost,
        defense_budget=defense_share * defense_cost.sum(),
        attack_budget=0.3 * attack_cost.sum(),
    )


def interdiction_games(path: Path, objective: Objective) -> Iterator[tuple[str, Game, int]]:
    """Name, game and published optimum for each line of a JSON Lines file of instances.

    Each side's costs shrink by a power of two until its budget is below 1/4. The whole part of
    the least loss is then the instance's optimum.
    """
    for line in path.read_text().splitlines():
        instance = json.loads(line)
        leader, follower = instance["leader_capacity"], instance["follower_capacity"]
        defense_unit, attack_unit = (0.5 ** (4 * size).bit_length() for size in (leader, follower))
        attack_cost = attack_unit * np.array(instance["follower_weights"])
        game = Game(
            damage_weight=attack_cost + instance["profits"],
            defense_cost=defense_unit * np.array(instance["leader_weights"]),
            attack_cost=attack_cost,
            defense_budget=defense_unit * leader,
            attack_budget=attack_unit * follower,
            objective=objective,
        )
        yield instance["name"], game, instance["optimum"]
