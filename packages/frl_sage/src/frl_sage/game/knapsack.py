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
    Indices,
    Mask,
    common_step,
    densest_first,
    density,
    padded,
    spendable,
)

MAX_STATES = 2**19
MAX_WORK = 2**24
_RANKED_ITEMS = 52  # a float holds this many binary digits of a packing's rank

# The rows of a list of states. ROOM is the capacity that is left, and may be negative for a while.
_OWNER, _ROOM, _VALUE, _RANK, _NODE = range(5)


@dataclass(frozen=True)
class Packings:
    """The best packing of each knapsack; where `exact` is False, the best one that was found."""

    value: Floats
    cost: Floats
    exact: Mask
    chosen: Mask
    """[knapsacks, items]; empty unless it was asked for."""


class Knapsack:
    """Items of positive value that each fit the capacity alone."""

    def __init__(self, value: Floats, cost: Floats, capacity: float) -> None:
        self.value, self.cost = value, cost
        self.step = common_step(cost)
        self.capacity = padded(spendable(capacity, cost, self.step))
        self.order = densest_first(value, cost)

    def solve(self, available: Mask, effort: Effort, *, trace: bool = False) -> Packings:
        """Pack once for each row of `available` [knapsacks, items]."""
        start, flips, price = self._start(available)
        sign = np.where(start[flips], -1.0, 1.0)
        regret = np.append(np.abs(self.value - price * self.cost)[flips], np.inf)
        ratio = density(self.value[flips], self.cost[flips])
        best_to_add = _from_here_on(np.maximum, np.where(sign > 0, ratio, 0), 0)
        cheapest_to_drop = _from_here_on(np.minimum, np.where(sign < 0, ratio, 1e150), 1e150)
        moves = np.zeros((len(flips), 5, 1))
        moves[:, _ROOM, 0] = -sign * self.cost[flips]
        moves[:, _VALUE, 0] = sign * self.value[flips]
        moves[:, _RANK, 0] = sign * 0.5**flips

        packed = available & start
        states = np.zeros((5, len(available)))
        states[_OWNER] = np.arange(len(available))
        states[_ROOM] = self.capacity - packed @ self.cost
        states[_VALUE] = packed @ self.value
        tie = TOLERANCE * (available @ (self.value + self.cost))
        best = np.zeros(len(available))
        exact = np.ones(len(available), dtype=bool)
        finished, history, work = [], _History(), 0

        for step in range(len(flips) + 1):
            owner, room, value = states[_OWNER].astype(np.intp), states[_ROOM], states[_VALUE]
            effort.spend(len(owner))
            work += len(owner) + STEP_OVERHEAD
            fits = room >= 0
            np.maximum.at(best, owner, value * fits)
            needed = (best - tie)[owner]
            slope = np.where(fits, best_to_add[step], cheapest_to_drop[step])
            hope = value + np.minimum(slope * room, price * room - regret[step])
            alive = hope >= needed
            leading = fits & (value >= needed)
            if step > _RANKED_ITEMS:
                alive &= ~self._unbeatable(states, leading, hope - 2 * tie[owner], len(best))[owner]
            if len(owner) > MAX_STATES or work > MAX_WORK:
                exact[owner[alive]] = False
                alive[:] = False
            finished.append(states[:, leading & ~alive])
            if not alive.any():
                break
            flipped = states[:, alive & available[owner, flips[step]]] + moves[step]
            if trace:
                flipped[_NODE] = history.record(flips[step], flipped[_NODE])
            states = self._undominated(np.concatenate([states[:, alive], flipped], axis=1), tie)

        winners = self._winners(np.concatenate(finished, axis=1), best - tie)
        chosen = packed ^ history.replay(winners[_NODE], len(start)) if trace else packed[:0]
        return Packings(winners[_VALUE], self.capacity - winners[_ROOM], exact, chosen)

    def _start(self, available: Mask) -> tuple[Mask, Indices, float]:
        """The items before the pivot, the order of flips, and the pivot's density."""
        order = self.order
        load = np.cumsum(available[:, order] * self.cost[order], axis=1)
        # The earliest pivot of all, so that every knapsack starts from a packing that fits.
        pivot = int((load <= self.capacity).all(axis=0).sum())
        price = self.value[order[pivot]] / self.cost[order[pivot]] if pivot < len(order) else 0.0
        start = np.zeros(len(order), dtype=bool)
        start[order[:pivot]] = True
        regret = np.abs(self.value - price * self.cost)
        regret[regret < TOLERANCE * self.value] = 0
        flips = order[np.lexsort((np.abs(np.arange(len(order)) - pivot + 0.25), regret[order]))]
        return start, flips[available.any(axis=0)[flips] & (self.cost[flips] > 0)], float(price)

    def _cell(self, states: Floats) -> Floats:
        """The room, on a grid so fine that only equal amounts share a cell."""
        return np.asarray(np.rint(states[_ROOM] / (TOLERANCE * self.capacity or 1)))

    def _undominated(self, states: Floats, tie: Floats) -> Floats:
        """Drop duplicates, and states that another beats in value with no less room."""
        # Complex numbers compare by real part first, which keeps the knapsacks apart.
        key = states[_OWNER] - 1j * self._cell(states)
        order = np.argsort(key, kind="stable")
        key, states = key[order], states.take(order, axis=1)
        value, margin = states[_VALUE], tie[states[_OWNER].astype(np.intp)]
        keep = value >= np.maximum.accumulate(states[_OWNER] + 1j * value).imag - margin
        twin = np.flatnonzero(key[1:] == key[:-1])
        if len(twin):
            lead = value[twin + 1] - value[twin]
            outranks = states[_RANK, twin + 1] > states[_RANK, twin]
            second_wins = np.where(np.abs(lead) <= margin[twin], outranks, lead > 0)
            keep[twin + ~second_wins] = False
        return np.asarray(states.compress(keep, axis=1))

    def _unbeatable(self, states: Floats, leading: Mask, hope: Floats, count: int) -> Mask:
        """Which knapsacks hold a full packing whose value no state can exceed."""
        full = leading & (states[_ROOM] <= 2 * TOLERANCE * self.capacity)
        reached = np.full(count, -np.inf)
        if not full.any():
            return reached > 0
        owner = states[_OWNER].astype(np.intp)
        reached[owner[full]] = states[_VALUE, full]
        return np.bincount(owner[hope > reached[owner]], minlength=count) == 0

    def _winners(self, finished: Floats, needed: Floats) -> Floats:
        states = finished[:, finished[_VALUE] >= needed[finished[_OWNER].astype(np.intp)]]
        states = states[:, np.lexsort((-states[_RANK], self._cell(states), states[_OWNER]))]
        return states[:, np.searchsorted(states[_OWNER], np.arange(len(needed)))]


class _History:
    """The tree of flips that led to each state. Node 0 is the start."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, int, Indices]] = []
        self._size = 1

    def record(self, item: int, parents: Floats) -> Indices:
        self._steps.append((item, self._size, parents.astype(np.intp)))
        self._size += len(parents)
        return np.arange(self._size - len(parents), self._size)

    def replay(self, nodes: Floats, n_items: int) -> Mask:
        flipped = np.zeros((len(nodes), n_items), dtype=bool)
        for row, node in enumerate(nodes.astype(int).tolist()):
            for item, first_node, parents in reversed(self._steps):
                if node >= first_node:
                    flipped[row, item] = True
                    node = parents[node - first_node]
        return flipped


def _from_here_on(extreme: np.ufunc, numbers: Floats, last: float) -> Floats:
    return np.asarray(extreme.accumulate(np.append(numbers, last)[::-1])[::-1])
