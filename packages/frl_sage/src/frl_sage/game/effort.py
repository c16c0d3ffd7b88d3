"""Limits on a search: by the clock for people, by counted work for repeatable experiments."""

import math
import time

STEP_OVERHEAD = 600
"""The fixed cost of one vectorized step, in units of work (one unit is one state handled)."""


class ExhaustedError(Exception):
    """The search has used its time or its work."""


class Effort:
    def __init__(self, *, seconds: float = math.inf, work: float = math.inf) -> None:
        self._deadline = time.monotonic() + seconds
        self._work_left = work

    def spend(self, states: int, overhead: int = STEP_OVERHEAD) -> None:
        """Account for one step over `states` states, and stop the search at the limit."""
        self._work_left -= states + overhead
        if self._work_left < 0 or time.monotonic() > self._deadline:
            raise ExhaustedError
