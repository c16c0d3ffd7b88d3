"""The cheapest ways to depart from a relaxed defense while keeping to the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frl_sage.game.effort import Effort
from frl_sage.game.numerics import Floats

_MIN_FRONTIER = 8192
_MAX_FRONTIER_ENTRIES = 2**23  # Over all decisions: this caps the memory.


@dataclass(frozen=True)
class Decision:
    """Options of which exactly one is taken. One of them has no penalty and no cost."""

    penalty: Floats
    cost: Floats


def shortlist(
    decisions: Sequence[Decision],
    *,
    budget: float,
    price: float,
    limit: float,
    width: int,
    effort: Effort,
) -> tuple[NDArray[np.int32], float]:
    """The `width` best choices [decisions, choices], and a score that no other choice is below.

    A choice scores its penalties plus `price` times the `budget` that it leaves unused. Choices
    that overspend, or score `limit` or more, are left out.
    """
    size = min(max(_MIN_FRONTIER, width // 8), _MAX_FRONTIER_ENTRIES // max(len(decisions), 1))
    frontiers = _frontiers(decisions, price, limit, size, effort)
    penalty, left, trail = np.zeros(1), np.array([budget]), []
    for decision, (later_cost, later_score) in zip(decisions, frontiers, strict=True):
        effort.spend(len(left) * len(decision.cost))
        penalty = (decision.penalty[:, None] + penalty).ravel()
        kept = np.flatnonzero(penalty < limit)
        left = (left - decision.cost[:, None]).ravel()
        best_completion = np.searchsorted(later_cost, left[kept], side="right")
        score = penalty[kept] + np.maximum(price * left[kept] + later_score[best_completion], 0)
        promising = score < limit
        kept, score = kept[promising], score[promising]
        room_for = max(1, 2 * width // len(decision.cost))
        if len(kept) > room_for:
            order = np.argsort(score, kind="stable")
            limit, kept = float(score[order[room_for]]), kept[order[:room_for]]
        trail.append((kept.astype(np.int32), len(left) // len(decision.cost)))
        penalty, left = penalty[kept], left[kept]

    choices = np.empty((len(decisions), len(left)), dtype=np.int32)
    position = np.arange(len(left))
    for level, (picked, parents) in reversed(list(enumerate(trail))):
        choices[level], position = np.divmod(picked[position], max(parents, 1))
    return choices, limit


def _frontiers(
    decisions: Sequence[Decision], price: float, limit: float, size: int, effort: Effort
) -> list[tuple[Floats, Floats]]:
    """After each decision: what the rest can cost, rising, and the best score up to each cost."""
    cost, score, frontiers = np.zeros(1), np.zeros(1), []
    for decision in reversed(decisions):
        effort.spend(len(cost) * len(decision.cost))
        frontiers.append((cost, np.append(np.inf, score)))
        cost = (decision.cost[:, None] + cost).ravel()
        score = ((decision.penalty - price * decision.cost)[:, None] + score).ravel()
        order = np.flatnonzero(score + price * cost < limit)
        order = order[np.argsort(cost[order], kind="stable")]
        cost, score = cost[order], np.minimum.accumulate(score[order])
        improves = score < np.concatenate([[np.inf], score[:-1]])
        cost, score = cost[improves], score[improves]
        if len(cost) > size:
            # Neighbors merge into one entry with the better of both, so the bound stays valid.
            cell = np.floor((cost - cost[0]) / (cost[-1] - cost[0] or 1) * size)
            starts = np.flatnonzero(np.diff(cell, prepend=-1))
            cost, score = cost[starts], np.minimum.reduceat(score, starts)
    return frontiers[::-1]
