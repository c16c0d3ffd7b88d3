"""Lists of partial packings for many knapsacks at once, as [5, states] arrays."""

from dataclasses import dataclass

import numpy as np

from frl_sage.game.numerics import TOLERANCE, Floats, Indices, Mask

OWNER, ROOM, VALUE, RANK, NODE = ROWS = range(5)
"""A state's knapsack, its unused capacity (negative while overfull), its value, a number that is
higher for earlier items, and its place in the `History`."""


def owners(states: Floats) -> Indices:
    return np.asarray(states[OWNER], dtype=np.intp)


@dataclass(frozen=True)
class Preference:
    """Which state is better: by value, then by cost, then by rank."""

    capacity: float
    tie: Floats
    """For each knapsack, the difference in value that is too small to count."""

    def undominated(self, states: Floats) -> Floats:
        """Sort by falling room. Drop duplicates, and what a state with more room beats in value."""
        # Complex numbers compare by real part first, which keeps the knapsacks apart.
        key = states[OWNER] - 1j * self._cell(states)
        order = np.argsort(key, kind="stable")
        key, states = key[order], states.take(order, axis=1)
        value, margin = states[VALUE], self.tie[owners(states)]
        keep = value >= np.maximum.accumulate(states[OWNER] + 1j * value).imag - margin
        twin = np.flatnonzero(key[1:] == key[:-1])
        if len(twin):
            lead = value[twin + 1] - value[twin]
            outranks = states[RANK, twin + 1] > states[RANK, twin]
            second_wins = np.where(np.abs(lead) <= margin[twin], outranks, lead > 0)
            keep[twin + ~second_wins] = False
        return np.asarray(states.compress(keep, axis=1))

    def winners(self, states: Floats) -> Floats:
        """The best state of each knapsack, from states that all fit."""
        owner, best = owners(states), np.zeros(len(self.tie))
        np.maximum.at(best, owner, states[VALUE])
        states = states[:, states[VALUE] >= (best - self.tie)[owner]]
        states = states[:, np.lexsort((-states[RANK], self._cell(states), states[OWNER]))]
        return states[:, np.searchsorted(states[OWNER], np.arange(len(best)))]

    def settled(self, states: Floats, leading: Mask, hope: Floats) -> Mask:
        """Which knapsacks have a full leading state, whose value no state can hope to exceed."""
        owner, reached = owners(states), np.full(len(self.tie), -np.inf)
        full = leading & (states[ROOM] <= 2 * TOLERANCE * self.capacity)
        reached[owner[full]] = states[VALUE, full]
        open_ended = hope > (reached + 2 * self.tie)[owner]
        return np.asarray(np.bincount(owner[open_ended], minlength=len(reached)) == 0)

    def _cell(self, states: Floats) -> Floats:
        """The room, on a grid so fine that only equal amounts share a cell."""
        return np.asarray(np.rint(states[ROOM] / (TOLERANCE * self.capacity or 1)))


class History:
    """The tree of flipped items that led to each state. Node 0 is the start."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, int, Indices]] = []
        self._size = 1

    def record(self, item: int, parents: Floats) -> Floats:
        """Flip `item` after each of the nodes `parents`, and return the new nodes."""
        self._steps.append((item, self._size, parents.astype(np.intp)))
        self._size += len(parents)
        return np.arange(self._size - len(parents), self._size, dtype=np.float64)

    def flips(self, node: int) -> list[int]:
        items = []
        for item, first_node, parents in reversed(self._steps):
            if node >= first_node:
                items.append(item)
                node = parents[node - first_node]
        return items
