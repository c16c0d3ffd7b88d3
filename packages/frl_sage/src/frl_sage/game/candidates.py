"""The most promising defenses with a given pivot, each with a lower bound on its loss."""

import numpy as np

from frl_sage.game.effort import Effort
from frl_sage.game.numerics import Floats, Indices, Mask, denoised
from frl_sage.game.pivot import DISCOUNTS, PivotCase
from frl_sage.game.shortlist import Decision, shortlist

_MAX_CHOICES = 2**25  # Candidates times decisions: this caps the memory.
_PENALTY, _COST, _ROOM, _CHARGE, _SWAP_PENALTY = range(5)


class Candidates:
    """At most `width` defenses that might lose less than `target`.

    `bounds` holds one bound for each, and `rest` a bound for all other defenses with this pivot.
    """

    def __init__(self, case: PivotCase, target: float, width: int, effort: Effort) -> None:
        lineup, purchase = case.lineup, case.purchase
        self._case = case
        floor, penalty = _linear_bound(case, target)
        swap_penalty = np.where(case.swaps, case.penalty, 0)
        limit = min(target - floor, _penalty_cap(penalty, width))
        self._groups = self._twins(np.flatnonzero(penalty < limit), penalty)
        max_width = _MAX_CHOICES // max(len(self._groups), 32)
        self.widest = width >= max_width
        """Whether a wider list would take too much memory."""

        sign = np.where(purchase.protected, -1, 1)
        cost, charge = lineup.cost * case.before, lineup.charge * case.before
        effects = np.stack([sign * penalty, lineup.defense_cost, cost, -charge, swap_penalty], 1)
        options = [self._options(effects[group], group) for group in self._groups]
        self._choices, reached = shortlist(
            [Decision(option[:, _PENALTY], option[:, _COST]) for option in options],
            budget=purchase.left,
            price=purchase.price,
            limit=limit,
            width=min(width, max_width),
            effort=effort,
        )
        self.rest = floor + reached if reached < target - floor else target

        total = np.zeros((self._choices.shape[1], effects.shape[1]))
        for option, chosen in zip(options, self._choices, strict=True):
            effort.spend(len(chosen) // 8, overhead=100)
            total += option.take(chosen, axis=0)
        exposed = ~purchase.protected
        linear = lineup.defense_cost @ purchase.protected + charge @ exposed
        room = lineup.capacity - cost @ exposed + total[:, _ROOM]
        top_up = case.top_up(room, total[:, _SWAP_PENALTY])
        self.bounds: Floats = linear + total[:, _COST] + total[:, _CHARGE] + top_up

    def defenses(self, which: Indices) -> Mask:
        """[which, targets in the lineup]"""
        protected = np.tile(self._case.purchase.protected, (len(which), 1))
        for group, chosen in zip(self._groups, self._choices[:, which], strict=True):
            protected[:, group] = np.arange(len(group)) < chosen[:, None]
        return protected

    def _twins(self, free: Indices, penalty: Floats) -> list[Indices]:
        """Groups of equal targets, the most decided first. Only the count protected matters."""
        groups = np.split(free, np.flatnonzero(np.diff(self._case.lineup.kind[free])) + 1)
        return sorted(filter(len, groups), key=lambda group: -penalty[group].min())

    def _options(self, effects: Floats, group: Indices) -> Floats:
        """The effects of protecting the first 0, 1, 2, ... of a group, less the relaxed choice."""
        relaxed = int(self._case.purchase.protected[group].sum())
        options = np.zeros((len(group) + 1, effects.shape[1]))
        options[relaxed + 1 :] = np.cumsum(effects[relaxed:], axis=0)
        options[:relaxed] = -np.cumsum(effects[:relaxed][::-1], axis=0)[::-1]
        return options


def _linear_bound(case: PivotCase, target: float) -> tuple[float, Floats]:
    """A floor on the loss, and what each departure from the relaxed defense adds to it.

    A higher discount raises the floor, but leaves less penalty on the swap targets. We take the
    one that leaves the fewest departures open.
    """
    floors, uncharged = case.linear_bound - case.shortfall[:-1], 1 - DISCOUNTS[:-1]
    penalties = np.where(case.swaps, uncharged[:, None], 1) * case.penalty
    slack = min(target, case.linear_bound + case.shortfall[0]) - floors[:, None]
    best = np.maximum(1 - penalties / np.maximum(slack, 1e-150), 0).sum(axis=1).argmin()
    floor, penalty = float(floors[best]), penalties[best]
    return floor, np.where(case.out_of_reach((target - floor) / uncharged[best]), np.inf, penalty)


def _penalty_cap(penalty: Floats, width: int) -> float:
    """A penalty that leaves enough free targets to fill a list of this width, and no more.

    With `m` evenly spaced penalties, about `exp(sqrt(3 m))` sums stay below the largest.
    """
    distinct = np.unique(denoised(penalty))
    count = int(1.5 * np.log2(width) ** 2)
    return float(distinct[count]) if count < len(distinct) else np.inf
