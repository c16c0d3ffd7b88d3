"""Executors for a sweep: worker processes on this machine, or a Dask cluster."""

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import loky

from fedcore.errors import InputError

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def usable_cores(jobs: int | None) -> int:
    """`jobs`, but no more than this process may use; all of those by default."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"--jobs {jobs!r}: give a whole number, 1 or more.")
    available = int(loky.cpu_count())
    return min(jobs or available, available)


class LocalWorkers(Executor):
    """Worker processes that fail one at a time: in a shared pool, one death fails every task."""

    def __init__(self, count: int) -> None:
        self._dispatchers = ThreadPoolExecutor(count)
        self._started: list[Any] = []
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(count):
            self._idle.put(self._new_worker())

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def call() -> T:
            worker = self._idle.get()
            try:
                future: Future[T] = worker.submit(fn, *args, **kwargs)
                return future.result()
            except BrokenExecutor:
                worker = self._new_worker()
                raise
            finally:
                self._idle.put(worker)

        return self._dispatchers.submit(call)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Stop at once, whatever is running."""
        self._dispatchers.shutdown(wait=False, cancel_futures=True)
        for worker in self._started:
            worker.shutdown(wait=wait, kill_workers=True)

    def _new_worker(self) -> Any:
        self._started.append(
            loky.ProcessPoolExecutor(
                1, initializer=_follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        )
        return self._started[-1]


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # On Windows, a launcher stands between parent and child.
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster_workers(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install the `dask` extra.") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: no Dask scheduler answers ({error}).") from None
    with client:
        yield client.get_executor(pure=False)
