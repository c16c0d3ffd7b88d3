"""Running a grid: skip what is stored, spread the rest over workers, keep each run as it ends."""

import platform
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fedcore.cli import printable
from fedcore.config import RunConfig
from fedcore.devices import keep_freed_memory, one_thread
from fedcore.errors import InputError, RunError
from fedcore.progress import RoundCounter, count_rounds, round_counter
from fedcore.results import Results
from fedcore.store import Record, RunResult, Store, run_id
from fedcore.workers import LocalWorkers, cluster_workers, usable_cores


@dataclass(frozen=True)
class Run[ConfigT: RunConfig]:
    """A config, with everything that decides its result: settings, data, algorithm revision."""

    config: ConfigT
    identity: dict[str, Any]

    @property
    def id(self) -> str:
        return run_id(self.identity)


def _ignore(rounds: int) -> None:
    """No one is counting."""


@dataclass(frozen=True)
class Resources:
    """What a sweep lends to the training function. None of it may change a result."""

    threads: int = 1
    count_rounds: Callable[[int], None] = _ignore
    store: Store | None = None

    def checkpoint(self, name: str) -> Path | None:
        """Where a run may keep its progress. A cluster's workers have no such place."""
        return self.store.checkpoint(name) if self.store else None


type Batch[ConfigT: RunConfig] = list[Run[ConfigT]]
type Train[ConfigT: RunConfig] = Callable[[Batch[ConfigT], Resources], list[RunResult]]
_Finished = list[tuple[Record, RunResult]]


def run_sweep[ConfigT: RunConfig](
    runs: Sequence[Run[ConfigT]],
    train: Train[ConfigT],
    store: Store,
    *,
    batches: Callable[[Batch[ConfigT]], list[Batch[ConfigT]]] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    gpu_workers: int = 1,
) -> Results:
    """Train the runs that `store` lacks, one at a time or in `batches`, and return all of them.

    At most `gpu_workers` processes share a GPU.
    """
    cores = usable_cores(jobs)
    if not (wanted := {run.id: run for run in runs}):
        raise InputError("There is nothing to run: the list of configs is empty.")
    stored = store.open()
    missing = [run for name, run in wanted.items() if name not in stored]
    _tell(f"{len(missing)} run(s) to train, {len(wanted) - len(missing)} already stored.")
    work = batches(missing) if batches else [[run] for run in missing]
    if any(run.config.device == "cuda" for run in missing):
        cores = min(cores, gpu_workers)
    failures = []
    try:
        for batch, outcome in _execute(work, train, store, cores, scheduler):
            if isinstance(outcome, BaseException):
                failures += [(_name(run, store), outcome) for run in batch]
            else:
                for record, result in outcome:
                    store.park(record, result)
    finally:
        records = store.publish()
    for name, run in wanted.items():
        for warning in records.get(name, {}).get("warnings", []):
            _tell(f"Warning: {_name(run, store)}: {warning}")
    if failures:
        lines = "".join(f"\n  {name}: {type(error).__name__}: {error}" for name, error in failures)
        raise RunError(
            f"{len(failures)} of {len(wanted)} run(s) failed; the others are in {store.folder}. "
            f"Repeat the command to retry.{lines}"
        ) from failures[0][1]
    return Results(store.folder, set(wanted))


def _execute[ConfigT: RunConfig](
    work: list[Batch[ConfigT]],
    train: Train[ConfigT],
    store: Store,
    cores: int,
    scheduler: str | None,
) -> Iterator[tuple[Batch[ConfigT], _Finished | BaseException]]:
    if not work:
        return
    with round_counter(sum(map(_rounds, work))) as counter:
        if scheduler:
            with cluster_workers(scheduler) as cluster:
                grants = [Resources()] * len(work)
                for batch, outcome in _spread(cluster, work, train, grants, counter):
                    counter.add(_rounds(batch))
                    yield batch, outcome
        elif cores == 1 or len(work) == 1:
            resources = Resources(cores, counter.add, store)
            for batch in work:
                try:
                    yield batch, _train_and_record(train, batch, resources)
                except Exception as error:
                    yield batch, error
        else:
            # The runs of a last, incomplete wave share out the cores that would stand idle.
            left_over = len(work) % cores
            threads = [1] * (len(work) - left_over) + [cores // max(left_over, 1)] * left_over
            count = partial(count_rounds, counter.tally)
            grants = [Resources(each, count, store) for each in threads]
            with LocalWorkers(min(cores, len(work))) as workers:
                yield from _spread(workers, work, train, grants, counter)


def _spread[ConfigT: RunConfig](
    executor: Executor,
    work: list[Batch[ConfigT]],
    train: Train[ConfigT],
    grants: list[Resources],
    counter: RoundCounter,
) -> Iterator[tuple[Batch[ConfigT], _Finished | BaseException]]:
    running = {
        executor.submit(_train_and_record, train, batch, resources): batch
        for batch, resources in zip(work, grants, strict=True)
    }
    while running:
        done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
        counter.add(0)
        for future in done:
            yield running.pop(future), future.exception() or future.result()


def _train_and_record[ConfigT: RunConfig](
    train: Train[ConfigT], batch: Batch[ConfigT], resources: Resources
) -> _Finished:
    started = time.perf_counter()
    keep_freed_memory()
    with one_thread():
        results = train(batch, resources)
    torch.cuda.empty_cache()  # The next run has other streams, which couldn't use this memory.
    shared = {
        "versions": {name: version(name) for name in ("robust-fedcore", "torch", "numpy")}
        | {"python": platform.python_version()},
        "wall_seconds": round((time.perf_counter() - started) / len(batch), 3),
    }
    return [
        ({"config": run.identity, **shared, "warnings": result.warnings}, result)
        for run, result in zip(batch, results, strict=True)
    ]


def _rounds[ConfigT: RunConfig](batch: Batch[ConfigT]) -> int:
    return sum(run.identity["rounds"] for run in batch)


def _name[ConfigT: RunConfig](run: Run[ConfigT], store: Store) -> str:
    shown = [key for key in (*store.factors, "seed") if run.identity.get(key) is not None]
    return f"{run.id} ({', '.join(f'{key} {run.identity[key]}' for key in shown)})"


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)
