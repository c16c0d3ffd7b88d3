"""Best-first branch and bound over the attacker's pivot."""

import heapq
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from frl_sage.game.attacker import Attacker
from frl_sage.game.candidates import Candidates
from frl_sage.game.effort import Effort, ExhaustedError
from frl_sage.game.knapsack import Knapsack
from frl_sage.game.numerics import Floats, Mask, first_lowest
from frl_sage.game.pivot import PivotCase
from frl_sage.game.relaxation import Lineup

PROOF_TOLERANCE = 1e-10
"""A plan is optimal if no other can lower its loss by more than this share."""

_FIRST_WIDTH, _WIDTH_GROWTH = 128, 8
_MAX_BATCH_FLAGS = 2**18


class _Branch(NamedTuple):
    """The defenses whose pivot is one of `first` to `first + span`."""

    bound: float
    span: int
    first: int
    width: int = _FIRST_WIDTH
    tried_below: float = -np.inf


class Search:
    """After `run`, `best` is the best defense found, and no defense loses less than `bound`."""

    def __init__(self, attacker: Attacker, effort: Effort) -> None:
        self._attacker, self._effort, self._lineup = attacker, effort, Lineup(attacker)
        self._case = lru_cache(maxsize=32)(lambda pivot: PivotCase(self._lineup, pivot, effort))
        self._open: list[_Branch] = []
        self._unresolved = np.inf  # The lowest bound among branches that we had to give up.
        self.best, self.loss = np.zeros(attacker.game.n_clients, dtype=bool), np.inf
        self.bound, self._loss_is_exact = 0.0, False

    @property
    def proved(self) -> bool:
        return self._loss_is_exact and bool(self.bound >= self._target)

    @property
    def _target(self) -> float:
        return self.loss * (1 - PROOF_TOLERANCE)

    def run(self) -> None:
        lineup, first = self._lineup, self._lineup.first_pivot()
        self._push(_Branch(lineup.purchase(lineup.charge).loss, 0, len(lineup)))
        if first < len(lineup):
            self._push_range(first, len(lineup) - 1)
        self._update_bound()
        with suppress(ExhaustedError):
            if len(lineup) - first > 200:
                self._start_from_the_relaxation(first)
            while self._open and self._open[0].bound < self._target:
                self._explore(heapq.heappop(self._open))
                self._update_bound()

    def _update_bound(self) -> None:
        lowest = self._open[0].bound if self._open else np.inf
        self.bound = max(self.bound, min(lowest, self._unresolved, self.loss))

    def _push(self, branch: _Branch) -> None:
        if branch.bound < self._target:
            heapq.heappush(self._open, branch)

    def _push_range(self, first: int, last: int) -> None:
        self._push(_Branch(self._lineup.bound(first, last), last - first, first))

    def _explore(self, branch: _Branch) -> None:
        if branch.first == len(self._lineup):
            self._explore_without_pivot(branch)
        elif branch.span:
            self._effort.spend(len(self._lineup))
            middle = branch.first + branch.span // 2
            self._push_range(branch.first, middle)
            self._push_range(middle + 1, branch.first + branch.span)
        elif (case := self._case(branch.first)).bound < self._target:
            if case.bound > branch.bound:
                self._push(branch._replace(bound=case.bound))
            else:
                self._explore_pivot(branch, case)

    def _explore_pivot(self, branch: _Branch, case: PivotCase) -> None:
        case.narrow()
        candidates = Candidates(case, self._target, branch.width, self._effort)
        order = np.argsort(candidates.bounds, kind="stable")
        order = order[candidates.bounds[order] >= branch.tried_below]
        batch = 16 if np.isfinite(self.loss) else 1
        while len(order := order[candidates.bounds[order] < self._target]):
            which, order = np.split(order, [batch])
            protected = candidates.defenses(which)
            enough = self._lineup.gain_that_costs(self._target, protected, case.pivot)
            self._try(protected, candidates.bounds[which], enough)
            batch = min(8 * batch, 1 + _MAX_BATCH_FLAGS // len(self._lineup))
        bound = max(branch.bound, case.bound, candidates.rest)
        if candidates.widest:
            self._unresolved = min(self._unresolved, bound)
        else:
            tried_below = candidates.rest - PROOF_TOLERANCE * abs(case.linear_bound)
            self._push(_Branch(bound, 0, branch.first, branch.width * _WIDTH_GROWTH, tried_below))

    def _explore_without_pivot(self, branch: _Branch) -> None:
        """If the attacker can afford all that is exposed, the defender has a plain knapsack."""
        lineup = self._lineup
        saving = lineup.charge - lineup.defense_cost
        wanted = np.flatnonzero((saving > 0) & lineup.affordable)
        budget = self._attacker.game.defense_budget
        chosen, exact = Knapsack(saving[wanted], lineup.defense_cost[wanted], budget).choose(
            self._effort
        )
        protected = np.zeros((1, len(lineup)), dtype=bool)
        protected[0, wanted[chosen]] = True
        self._try(protected, np.array([branch.bound]))
        if not exact:
            self._unresolved = min(self._unresolved, branch.bound)

    def _start_from_the_relaxation(self, first: int) -> None:
        """Get a good plan early, in case a large game ends at its limit."""
        last = len(self._lineup) - 1
        while last - first > 2:
            pivots = np.linspace(first, last, 17).astype(int)
            self._effort.spend(len(pivots) * len(self._lineup) // 2)
            best = int(np.argmin([self._lineup.against_fractions(k, k)[1] for k in pivots]))
            first, last = pivots[max(best - 1, 0)], pivots[min(best + 1, len(pivots) - 1)]
        purchase, _ = self._lineup.against_fractions(first, first)
        self._try(purchase.protected[None], np.array([np.inf]))  # Its own branch bounds it later.

    def _try(self, protected: Mask, bounds: Floats, enough: Floats | None = None) -> None:
        """Score defenses [defenses, targets in the lineup] against the exact attacker."""
        defenses = np.zeros((len(protected), len(self.best)), dtype=bool)
        defenses[:, self._lineup.clients] = protected
        defenses[:, self._lineup.always_protected] = True
        loss, exact = self._attacker.losses(defenses, self._effort, enough)
        self._unresolved = min(self._unresolved, float(bounds[~exact].min(initial=np.inf)))
        if loss.min() < self._target:
            row = first_lowest(loss)
            self.best, self.loss = defenses[row], float(loss[row])
            self._loss_is_exact = bool(exact[row])
