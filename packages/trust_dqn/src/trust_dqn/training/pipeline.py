"""From the curriculum to a weights file."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fedcore.devices import one_thread, resolve_hardware
from fedcore.files import write_csv
from fedcore.store import RunResult, Store
from fedcore.sweep import Batch, Resources, Run, run_sweep
from trust_dqn.config import Config
from trust_dqn.defense.trained import Trained
from trust_dqn.simulation.data import load_images
from trust_dqn.study import as_run, gpu_workers, images_of
from trust_dqn.training.belief_fit import fit_evidence, signal_sets
from trust_dqn.training.controller_fit import fit_policies
from trust_dqn.training.curriculum import Lesson
from trust_dqn.training.held_out import compare_controllers, leave_families_out
from trust_dqn.training.traces import read_traces, record

# Raise this whenever a signal or the curriculum changes, so that old traces aren't reused.
TRACE_REVISION = 2
_FACTORS = ("dataset", "model", "alpha", "clients", "attackers")
_OUTPUTS = ("weights.safetensors", "held_out_updates.csv", "held_out_families.csv")


def train(
    lessons: Sequence[Lesson],
    out: Path,
    *,
    held_out: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Path]:
    """Record the lessons that `out` lacks, fit on all of them, and return the files written."""
    load, runs = cache(load_images), []
    for (config,) in lessons:
        run = as_run(resolve_hardware(config), load(config.dataset, config.data_folder))
        runs.append(Run(run.config, run.identity | {"trace_revision": TRACE_REVISION}))
    store = Store(out, "trust-dqn train", _FACTORS, outputs=_OUTPUTS)
    results = run_sweep(
        runs, _record, store, jobs=jobs, scheduler=scheduler, gpu_workers=gpu_workers(runs)
    )
    traces, paths = read_traces(results.clients), [out / name for name in _OUTPUTS]
    with one_thread():
        evidence = {signals: fit_evidence(traces, signals) for signals in signal_sets()}
        Trained(evidence, fit_policies(traces, evidence)).save(paths[0])
        if held_out:
            write_csv(paths[1], compare_controllers(traces), digits=4)
            write_csv(paths[2], leave_families_out(traces))
    return [*results.paths, *(paths if held_out else paths[:1])]


def _record(batch: Batch[Config], resources: Resources) -> list[RunResult]:
    (run,) = batch
    return [record(Lesson(run.config), images_of(run), resources)]
