"""Bounds for the defenses that share a pivot.

Let the attacker take unprotected targets in order of gain per cost. The pivot is the first one
that doesn't fit, and the room is the budget left at that point. The loss is at least

    protection costs + charge for the targets before the pivot + top-up(room),

where the top-up is what the attacker adds by swapping targets of nearly the pivot's ratio. The
first two terms are linear in the defense, and a small table bounds the third.
"""

import numpy as np

from frl_sage.game.effort import Effort
from frl_sage.game.numerics import TOLERANCE, Floats, Indices, Mask
from frl_sage.game.relaxation import Lineup, Purchase

DISCOUNTS = np.array([0.25, 0.5, 0.75, 0.9, 1.0])
"""Shares of a swap target's penalty that the top-up table charges for protecting it."""

_MAX_SWAPS, _COST_BANDS = 64, 16
_BISECTIONS = 8


class PivotCase:
    def __init__(self, lineup: Lineup, pivot: int, effort: Effort) -> None:
        self.lineup, self.pivot, self._effort = lineup, pivot, effort
        self.before = np.arange(len(lineup)) < pivot
        self.price, self.purchase = self._price_the_room()
        self.linear_bound = self.purchase.loss + self.price * lineup.capacity

        # Twins are protected cheapest first, so those after the pivot are as exposed as it is.
        frozen = ~self.before & (lineup.kind == lineup.kind[pivot])
        self.penalty = np.where(frozen, np.inf, self.purchase.penalty)

        # To gain more than the targets before the pivot give, the attacker must also spend more.
        ratio = lineup.ratio[pivot]
        self._scale = 1 + 1 / ratio if lineup.charges_spending else 1.0
        self._regret = self._scale * np.abs(lineup.value - ratio * lineup.cost)
        self._tabulate(float(lineup.charge[pivot]))
        self._narrowed = False
        self.bound = self.linear_bound - float(self.shortfall[-1])

    def narrow(self) -> None:
        """Keep only the swap targets that matter, which leaves the others their full penalty."""
        if self._narrowed:
            return
        self._narrowed = True
        widest, tolerable = float(self.lineup.charge[self.pivot]), 1.25 * self.shortfall[-1]
        reach = float(np.median(self._max_regret(0)))
        for max_regret in (reach, 2 * reach, 4 * reach, widest):
            self._tabulate(min(max_regret, widest))
            if self.shortfall[-1] <= tolerable or max_regret >= widest:
                break

    def out_of_reach(self, swap_penalty: float) -> Mask:
        """Targets never worth protecting, since the attacker would pass them over anyway.

        This holds for the defenses whose penalties on swap targets sum to `swap_penalty` at most.
        """
        margin = 10 * TOLERANCE * self._scale * float(self.lineup.charge.sum())
        reach = min(self._max_regret(swap_penalty).min(), self.lineup.charge[self.pivot])
        return np.asarray(~self.before & (self._regret > reach + margin))

    def top_up(self, room: Floats, swap_penalty: Floats) -> Floats:
        """A lower bound on the top-up; infinite where `room` belongs to another pivot."""
        margin = TOLERANCE * self.lineup.capacity / 8
        inside = (room >= -margin) & (room < self.lineup.cost[self.pivot] + margin)
        cells = np.clip(room / self._cell, 0, self._top_up.shape[1] - 1).astype(np.intp)
        bounds = self._top_up[:, cells] - DISCOUNTS[:, None] * swap_penalty
        return np.asarray(np.where(inside, bounds.max(axis=0), np.inf))

    def _max_regret(self, swap_penalty: float) -> Floats:
        """For each discount, how far the best attack can stay below the fractional one."""
        rooms = (np.arange(self._top_up.shape[1]) + self._slop) * self._cell
        fractional = self._scale * self.lineup.ratio[self.pivot] * rooms
        return np.asarray((fractional - self._top_up).max(axis=1) + DISCOUNTS * swap_penalty)

    def _price_the_room(self) -> tuple[float, Purchase]:
        """A price on the attacker's budget at which the relaxed defense has this pivot.

        Every price gives a valid bound, and this one gives about the best.
        """
        lineup, size = self.lineup, self.lineup.cost[self.pivot]
        charge, cost = lineup.charge * self.before, lineup.cost * self.before
        price = float(lineup.charge[self.pivot] / size)
        low, high, stride, bisections = -np.inf, np.inf, price / 8, 0
        best: tuple[float, float, Purchase] | None = None
        while bisections < _BISECTIONS and stride < 1e3 * lineup.charge[self.pivot] / size:
            self._effort.spend(len(lineup) // 2)
            purchase = lineup.purchase(charge - price * cost)
            tilt = max(price * size - lineup.charge[self.pivot], 0)
            bound = purchase.loss + price * lineup.capacity - tilt
            if best is None or bound > best[0]:
                best = bound, price, purchase
            room = lineup.capacity - cost @ (1 - purchase.share)
            if 0 <= room <= size:
                break
            low, high = (low, price) if room < 0 else (price, high)
            if np.isfinite(high - low):
                price, bisections = (low + high) / 2, bisections + 1
            else:
                price, stride = price + (stride if room > 0 else -stride), stride * 3
        assert best is not None
        return best[1], best[2]

    def _tabulate(self, max_regret: float) -> None:
        """Solve a game in which the players decide the swap targets one at a time.

        The defender then sees the attacker's earlier choices, which can only help it, and the
        room is rounded against the attacker. So the table never overstates the top-up.
        """
        lineup, size = self.lineup, self.lineup.cost[self.pivot]
        swaps = self._swap_targets(max_regret)
        self.swaps: Mask = np.zeros(len(lineup), dtype=bool)
        self.swaps[swaps] = True
        widest = max(size, lineup.cost[swaps].max(initial=0))
        self._cell = widest / np.clip(4 * len(lineup), 256, 4096)
        if lineup.step >= self._cell:
            self._cell, self._slop = lineup.step, 0
            freed = used = np.rint(lineup.cost[swaps] / self._cell)
            rooms = round(size / self._cell)
        else:
            self._slop = 1
            freed = np.floor(lineup.cost[swaps] / self._cell)
            used, rooms = freed + 1, int(size / self._cell) + 1

        table = np.zeros((len(DISCOUNTS), rooms + 2 * int(widest / self._cell)))
        for target, out, into in zip(swaps, freed.astype(int), used.astype(int), strict=True):
            self._effort.spend(table.size // 32, overhead=200)
            value, exposed = self._scale * lineup.value[target], table.copy()
            if target >= self.pivot:
                np.maximum(table[:, into:], table[:, :-into] + value, out=exposed[:, into:])
            elif out:
                np.maximum(table[:, :-out], table[:, out:] - value, out=exposed[:, :-out])
            table = np.minimum(exposed, table + DISCOUNTS[:, None] * self.penalty[target])
        self._top_up = table[:, :rooms]
        worth = self.price * self._cell * (np.arange(rooms) + self._slop * (self.price > 0))
        self.shortfall: Floats = (worth - self._top_up).max(axis=1)
        """For each discount, the most by which the loss can fall below the linear bound."""

    def _swap_targets(self, max_regret: float) -> Indices:
        """The exposed targets that the attacker is least decided about, last in line first."""
        cost = self.lineup.cost
        usable = ~self.purchase.protected & (cost > 0) & (cost <= 16 * cost[self.pivot])
        swaps = np.flatnonzero(usable & (self._regret <= max_regret))
        if len(swaps) > _MAX_SWAPS:
            # Swaps fill the room only if their costs differ, so take the best from each band of
            # costs on either side of the pivot, then the second best, and so on.
            swaps = swaps[np.argsort(self._regret[swaps], kind="stable")]
            band = np.ceil(_COST_BANDS * cost[swaps] / cost[swaps].max())
            band = np.where(self.before[swaps], -band, band)
            by_band = np.argsort(band, kind="stable")
            turn = np.empty(len(swaps), dtype=np.intp)
            turn[by_band] = np.arange(len(swaps)) - np.searchsorted(band[by_band], band[by_band])
            swaps = swaps[np.argsort(turn, kind="stable")[:_MAX_SWAPS]]
        return np.sort(swaps)[::-1]
