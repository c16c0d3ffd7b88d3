"""Exact 0/1 knapsacks on real-valued costs, many at a time.

Each knapsack starts from the items that are denser than a pivot. Items are then flipped in or out,
the least decided first, and a list of undominated states is kept until bounds have emptied it.
Among the packings of the highest value the costliest wins, and then the one with the first items.
"""

from dataclasses import dataclass

import numpy as np

from frl_sage.game.effort import STEP_OVERHEAD, Effort
from frl_sage.game.numerics import (
    TOLERANCE,
    Floats,
    Mask,
    common_step,
    densest_first,
    fill,
    padded,
    spendable,
)
from frl_sage.game.states import NODE, OWNER, RANK, ROOM, ROWS, VALUE, History, Preference, owners

MAX_STATES = 2**19
MAX_WORK = 2**24
_RANKED_ITEMS = 52  # A float holds this many binary digits of a packing's rank.
_STEEP = 1e150  # Stands for an infinite slope, but gives no NaN when multiplied by zero.


@dataclass(frozen=True)
class Packings:
    """The best packing of each knapsack; where `exact` is False, the best one that was found."""

    value: Floats
    cost: Floats
    exact: Mask


class Knapsack:
    """Items of positive value that each fit the capacity alone."""

    def __init__(self, value: Floats, cost: Floats, capacity: float) -> None:
        self.value, self.cost = value, cost
        self.step = common_step(cost)
        self.capacity = padded(spendable(capacity, cost, self.step))
        self.order = densest_first(value, cost)

    def totals(self, available: Mask, effort: Effort, enough: Floats) -> Packings:
        """Pack once for each row of `available` [knapsacks, items], or stop at `enough` value."""
        winners, exact = _Packer(self, available, effort).run(enough)
        value, cost = winners[VALUE], self.capacity - winners[ROOM]
        if len(available) > 1:
            # What outgrew the limits together may stay within them in smaller parts.
            for rows in filter(len, np.array_split(np.flatnonzero(~exact), 16)):
                part = self.totals(available[rows], effort, enough[rows])
                value[rows], cost[rows], exact[rows] = part.value, part.cost, part.exact
        return Packings(value, cost, exact)

    def choose(self, effort: Effort, available: Mask | None = None) -> tuple[Mask, bool]:
        """The items of the best packing, and whether it is proved to be the best."""
        available = np.ones(len(self.value), dtype=bool) if available is None else available
        packer = _Packer(self, available[None], effort)
        winners, exact = packer.run(np.array([np.inf]))
        chosen = available & packer.start
        chosen[packer.history.flips(int(winners[NODE, 0]))] ^= True
        return chosen, bool(exact[0])


def pack_greedily(value: Floats, cost: Floats, capacity: float) -> Mask:
    """Items by density, or the best single one: at least half of the best value."""
    packed = fill(densest_first(value, cost), cost, capacity)
    if padded(float(value @ packed)) >= value.max(initial=0):
        return packed
    return np.asarray(np.arange(len(value)) == value.argmax())


class _Packer:
    def __init__(self, knapsack: Knapsack, available: Mask, effort: Effort) -> None:
        value, cost, order = knapsack.value, knapsack.cost, knapsack.order
        self.knapsack, self.available, self.effort = knapsack, available, effort
        self.alone = len(available) == 1
        self.history = History()
        self.preference = Preference(knapsack.capacity, TOLERANCE * (available @ (value + cost)))

        # The earliest pivot of all, so that every knapsack starts from a packing that fits.
        load = np.cumsum(available[:, order] * cost[order], axis=1)
        pivot = int(np.sum(load.max(axis=0) <= knapsack.capacity))
        self.price = value[order[pivot]] / cost[order[pivot]] if pivot < len(order) else 0.0
        self.start = np.zeros(len(order), dtype=bool)
        self.start[order[:pivot]] = True

        regret = np.abs(value - self.price * cost)
        regret[regret < TOLERANCE * value] = 0
        flips = order[np.lexsort((np.abs(np.arange(len(order)) - pivot + 0.25), regret[order]))]
        self.flips = flips = flips[available[:, flips].any(axis=0) & (cost[flips] > 0)]
        self.regret = np.append(regret[flips], np.inf)

        sign, ratio = np.where(self.start[flips], -1.0, 1.0), value[flips] / cost[flips]
        self.best_to_add = _from_here_on(np.maximum, np.where(sign > 0, ratio, 0), 0)
        self.cheapest_to_drop = _from_here_on(np.minimum, np.where(sign < 0, ratio, _STEEP), _STEEP)
        self.moves = np.zeros((len(flips), len(ROWS), 1))
        self.moves[:, ROOM, 0] = -sign * cost[flips]
        self.moves[:, VALUE, 0] = sign * value[flips]
        self.moves[:, RANK, 0] = sign * 0.5**flips

    def run(self, enough: Floats) -> tuple[Floats, Mask]:
        """Each knapsack's best state, and whether it is proved to be the best."""
        count, packed = len(self.available), self.available & self.start
        states = np.zeros((len(ROWS), count))
        states[OWNER] = np.arange(count)
        states[ROOM] = np.maximum(self.knapsack.capacity - packed @ self.knapsack.cost, 0)
        states[VALUE] = packed @ self.knapsack.value
        best, exact = np.zeros(count), np.ones(count, dtype=bool)
        finished, work = [], 0

        for step in range(len(self.flips) + 1):
            owner, room, value = owners(states), states[ROOM], states[VALUE]
            self.effort.spend(len(owner))
            work += len(owner) + STEP_OVERHEAD
            fits = room >= 0
            np.maximum.at(best, owner, value * fits)
            needed = (best - self.preference.tie)[owner]
            slope = np.where(fits, self.best_to_add[step], self.cheapest_to_drop[step])
            hope = value + np.minimum(slope * room, self.price * room - self.regret[step])
            alive, leading = (hope >= needed) & (needed < enough[owner]), fits & (value >= needed)
            if step > _RANKED_ITEMS:
                alive &= ~self.preference.settled(states, leading, hope)[owner]
            halfway = self.alone and len(owner) >= max(2 ** min(len(self.flips) - step, 30), 4096)
            if halfway or len(owner) >= MAX_STATES or work > MAX_WORK:
                exact[owner[alive]] = False
                if self.alone and alive.any():
                    joined, exact[0] = self._meet_in_the_middle(states, step, hope.max())
                    finished.append(joined)
                alive[:] = False
            finished.append(states[:, leading & ~alive])
            if not alive.any():
                break
            states = self._flip(states.compress(alive, axis=1), step)

        return self.preference.winners(np.concatenate(finished, axis=1)), exact

    def _flip(self, states: Floats, step: int) -> Floats:
        item = self.flips[step]
        if self.alone:
            flipped = states + self.moves[step]
            flipped[NODE] = self.history.record(item, states[NODE])
        else:
            flipped = states[:, self.available[owners(states), item]] + self.moves[step]
        return self.preference.undominated(np.concatenate([states, flipped], axis=1))

    def _meet_in_the_middle(self, first: Floats, step: int, hope: float) -> tuple[Floats, bool]:
        """Finish a list that has grown too long with a second list, over the next items.

        Values that follow costs leave no state dominated. Two lists then cover twice the items of
        one, and their pairs are so many that one of them tends to fill the knapsack.
        """
        second, work = np.zeros((len(ROWS), 1)), 0
        while step < len(self.flips) and second.shape[1] < MAX_STATES and work < MAX_WORK / 4:
            self.effort.spend(second.shape[1])
            work += second.shape[1] + STEP_OVERHEAD
            second, step = self._flip(second, step), step + 1
        partner = np.searchsorted(-first[ROOM], second[ROOM], side="right") - 1
        pairs = first[:, partner] + second
        pairs[NODE] = np.arange(len(partner))
        pairs = pairs[:, (partner >= 0) & (pairs[ROOM] >= 0) & (pairs[VALUE] >= 0)]
        if not pairs.size:
            return pairs, False
        winner = self.preference.winners(pairs)
        pair = int(winner[NODE, 0])
        winner[NODE] = first[NODE, partner[pair]]
        for item in self.history.flips(int(second[NODE, pair])):
            winner[NODE] = self.history.record(item, winner[NODE])
        shortfall = max(hope - winner[VALUE, 0], winner[ROOM, 0])
        return winner, step == len(self.flips) or shortfall <= 2 * self.preference.tie[0]


def _from_here_on(extreme: np.ufunc, numbers: Floats, last: float) -> Floats:
    return np.asarray(extreme.accumulate(np.append(numbers, last)[::-1])[::-1])
