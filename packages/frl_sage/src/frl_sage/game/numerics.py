"""Comparisons that give the same answer in any unit of money."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

TOLERANCE = 1e-12
"""Sums that differ by less than this share count as equal, so 0.1 + 0.2 fits a budget of 0.3."""

_FINEST_LATTICE = 100_000


def padded(budget: float) -> float:
    """The most that a sum of costs may come to and still fit `budget`."""
    return budget * (1 + TOLERANCE)


def denoised(numbers: Floats) -> Floats:
    """Drop the last bits, in which the same number differs from one unit of money to another."""
    mantissa, exponent = np.frexp(numbers)
    return np.asarray(np.ldexp(np.rint(mantissa * 2.0**43), exponent - 43))


def density(value: Floats, cost: Floats) -> Floats:
    """Value per unit of cost; infinite where the cost is zero."""
    return np.asarray(np.divide(value, cost, out=np.full(len(cost), np.inf), where=cost > 0))


def densest_first(value: Floats, cost: Floats) -> Indices:
    """Order by value per unit of cost, and equals by index."""
    return np.argsort(-denoised(density(value, cost)), kind="stable")


def first_lowest(losses: Floats) -> int:
    return int(np.argmax(losses <= losses.min() * (1 + 10 * TOLERANCE)))


def fill(order: Indices, cost: Floats, budget: float) -> Mask:
    """Go through `order` and take whatever still fits."""
    taken = np.zeros(len(cost), dtype=bool)
    left = padded(budget)
    for index, price in zip(order.tolist(), cost[order].tolist(), strict=True):
        if price <= left:
            taken[index] = True
            left -= price
    return taken


def common_step(cost: Floats) -> float:
    """The largest amount that divides every cost, or 0 if there is no coarse one.

    >>> common_step(np.array([0.5, 1.25, 2.0])), common_step(np.array([1.0, np.pi]))
    (0.25, 0.0)
    """
    largest = float(cost.max(initial=0))
    if largest == 0:
        return 0.0
    steps = 1
    while steps <= _FINEST_LATTICE:
        multiples = cost / largest * steps
        uneven = np.abs(multiples - np.rint(multiples)) > multiples * TOLERANCE / 2
        if not uneven.any():
            return largest / steps
        finer = Fraction(multiples[uneven.argmax()]).limit_denominator(_FINEST_LATTICE).denominator
        if finer == 1:
            break
        steps *= finer
    return 0.0


def spendable(budget: float, cost: Floats, step: float) -> float:
    """`budget`, less the part that no choice of costs can use."""
    budget = min(budget, float(cost.sum()))
    return min(budget, math.floor(padded(budget) / step) * step) if step else budget
