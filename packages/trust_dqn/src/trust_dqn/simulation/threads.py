"""Threads that finish a round together, although its clients differ widely in size."""

import queue
import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch

Job = Iterator[int]


class Threads(ThreadPoolExecutor):
    """Each runs tensor operations by itself, so the number of threads changes no result."""

    def __init__(self, count: int) -> None:
        super().__init__(count, initializer=torch.set_num_threads, initargs=(1,))
        self._count, self._stopped = count, False

    @staticmethod
    def current() -> Hashable:
        return threading.get_ident()

    def finish(self, jobs: Sequence[Job]) -> None:
        """Run jobs that yield how much work they have left, before each slice of it.

        A free thread always takes the job with the most left.
        """
        waiting: queue.PriorityQueue[tuple[int, int]] = queue.PriorityQueue()

        def advance(index: int) -> None:
            with suppress(StopIteration):
                waiting.put((-next(jobs[index]), index))

        def work(_: int) -> None:
            with suppress(queue.Empty):
                while not self._stopped:
                    advance(waiting.get_nowait()[1])

        for index in range(len(jobs)):
            advance(index)
        list(self.map(work, range(self._count)))

    def stop(self) -> None:
        """End after the slices that are running, as Ctrl-C expects."""
        self._stopped = True
        self.shutdown(cancel_futures=True)
