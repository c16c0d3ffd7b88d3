"""The attacker's answer to a defense, and the score of that defense."""

import numpy as np

from fedcore.errors import InputError
from frl_sage.game.effort import Effort
from frl_sage.game.knapsack import Knapsack, pack_greedily
from frl_sage.game.model import Game, Outcome
from frl_sage.game.numerics import (
    TOLERANCE,
    Floats,
    Indices,
    Mask,
    denoised,
    padded,
)


def targets(game: Game) -> Indices:
    """The clients that the attacker can afford, and would gain from."""
    profitable = game.net_value > TOLERANCE * game.damage_weight
    return np.flatnonzero(profitable & (game.attack_cost <= padded(game.attack_budget)))


def ranked_targets(game: Game) -> Indices:
    """Targets as a one-target attacker prefers them: by gain, then by damage, then by index."""
    order = targets(game)
    order = order[np.argsort(-game.net_value[order], kind="stable")]
    value, weight = game.net_value[order], game.damage_weight[order]
    tier = np.cumsum(-np.diff(value, prepend=value[:1]) > TOLERANCE * weight)
    return order[np.lexsort((order, -denoised(weight), tier))]


class Attacker:
    """The exact best response. Of equally good attacks it takes the worst for the defender."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.targets = ranked_targets(game) if game.single_target else targets(game)
        self.knapsack = Knapsack(
            game.net_value[self.targets], game.attack_cost[self.targets], game.attack_budget
        )

    def respond(self, defended: Mask, effort: Effort) -> Outcome:
        exposed = ~defended[self.targets]
        if self.game.single_target:
            hit, exact = self.targets[exposed][:1], True
        else:
            chosen, exact = self.knapsack.choose(effort, exposed)
            hit = self.targets[chosen]
        attacked = np.zeros_like(defended)
        attacked[hit] = True
        damage = float(self.game.damage_weight[attacked].sum())
        gain = float(self.game.net_value[attacked].sum())
        charged = damage if self.game.objective == "damage" else gain
        return Outcome(
            defended=defended,
            attacked=attacked,
            damage=damage,
            defender_utility=0.0 - float(self.game.defense_cost[defended].sum()) - charged,
            attacker_utility=gain,
            exact=exact,
        )

    def losses(
        self, defenses: Mask, effort: Effort, enough: Floats | None = None
    ) -> tuple[Floats, Mask]:
        """The defender's loss for each row of [defenses, clients], and whether it is exact.

        A defense is dropped, with an infinite loss, as soon as the attacker gains `enough`.
        """
        exposed = ~defenses[:, self.targets]
        enough = np.full(len(defenses), np.inf) if enough is None else enough
        if self.game.single_target:
            hit = exposed & (np.cumsum(exposed, axis=1) == 1)
            gain, spent = hit @ self.knapsack.value, hit @ self.knapsack.cost
            exact = np.ones(len(defenses), dtype=bool)
        else:
            packings = self.knapsack.totals(exposed, effort, enough)
            gain, spent, exact = packings.value, packings.cost, packings.exact
        charged = gain + spent if self.game.objective == "damage" else gain
        dropped = gain >= enough
        return np.where(
            dropped, np.inf, defenses @ self.game.defense_cost + charged
        ), exact | dropped


def play(game: Game, defended: Mask) -> Outcome:
    """Score a defense, given as one flag per client, against the best-responding attacker."""
    return Attacker(game).respond(_checked_defense(game, defended), Effort())


def greedy_attack(game: Game, defended: Mask) -> Mask:
    """Targets by gain per cost, or the best single one: at least half of the best gain."""
    defended = _checked_defense(game, defended)
    if game.single_target:
        return play(game, defended).attacked
    hit = np.setdiff1d(targets(game), np.flatnonzero(defended))
    attacked = np.zeros_like(defended)
    attacked[hit] = pack_greedily(game.net_value[hit], game.attack_cost[hit], game.attack_budget)
    return attacked


def _checked_defense(game: Game, defended: Mask) -> Mask:
    flags = np.asarray(defended)
    if flags.shape != (game.n_clients,) or not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"a defense is one True or False for each of {game.n_clients} clients")
    cost = float(game.defense_cost @ flags)
    if cost > padded(padded(game.defense_budget)):
        raise InputError(f"this defense costs {cost}, but the budget is {game.defense_budget}")
    return flags.astype(bool)
