"""The Python API: check a grid of configs, train what is missing, and store the results."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from fedcore.devices import resolve_hardware
from fedcore.errors import InputError
from fedcore.results import Results
from fedcore.store import RunResult, Store
from fedcore.sweep import Batch, Resources, Run, run_sweep
from frl_sage.config import Config, GameSettings
from frl_sage.extensions import Extensions
from frl_sage.game.heuristics import SLSQP_MAX_CLIENTS
from frl_sage.rl.envs import TENSOR_TASKS, Task, find_task
from frl_sage.rl.learners import LEARNERS
from frl_sage.rl.network import Architecture
from frl_sage.training import POLICY_FILE, train

# Raise this whenever a change alters results, so that stored runs are never taken for new ones.
REVISION = 1
MAX_RUN_BYTES = 8 * 2**30
MAX_CLIENT_ROWS = 10**7
_GPU_BATCH_BYTES = 2 * 2**30


def sweep(
    configs: Iterable[Config],
    out: Path | str,
    *,
    extensions: Extensions | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Train each config that `out` doesn't hold yet, and return the tables of all of them."""
    own, runs = extensions or Extensions(), plan(configs)
    tasks = {env: find_task(env) for env in {run.config.env for run in runs}}
    for run in runs:
        _check(run.config, tasks[run.config.env], own)
    return run_sweep(
        runs,
        partial(_train, tasks, own),
        store_in(out),
        batches=partial(_batches, tasks),
        jobs=jobs,
        scheduler=scheduler,
    )


def store_in(folder: Path | str) -> Store:
    return Store(Path(folder), "frl-sage", ("scenario", "strategy"), _return_drop)


def plan(configs: Iterable[Config]) -> list[Run[Config]]:
    """Each config, with what else decides its result."""
    resolved = map(resolve_hardware, configs)
    return [Run(config, config.identity() | {"revision": REVISION}) for config in resolved]


def policy_path(out: Path | str, run_id: str) -> Path:
    """Where a run's final policy is saved."""
    return Path(out, POLICY_FILE.format(run_id=run_id))


def _check(config: Config, task: Task, own: Extensions) -> None:
    own.strategy(config)
    own.attack(config)
    own.aggregator(config)
    if config.strategy in ("slsqp", "paper") and config.clients > SLSQP_MAX_CLIENTS:
        raise InputError(
            f"slsqp takes at most {SLSQP_MAX_CLIENTS} clients. Give a --strategy without it."
        )
    if config.physics_spread and config.env not in TENSOR_TASKS:
        raise InputError(f"--physics-spread works only with --env {', '.join(TENSOR_TASKS)}.")
    if config.clients * config.rounds > MAX_CLIENT_ROWS:
        raise InputError(f"--clients times --rounds exceeds {MAX_CLIENT_ROWS:,}. Lower one.")
    if (needed := _working_bytes(config, task)) > MAX_RUN_BYTES:
        raise InputError(
            f"A run would need about {needed / 2**30:,.0f} GB; the limit is {MAX_RUN_BYTES >> 30}. "
            "Lower --clients, --envs-per-client, --rollout-steps or --hidden."
        )


def _working_bytes(config: Config, task: Task) -> int:
    """A rough count: eight copies of each client's model, its rollout, and live activations."""
    architecture = Architecture(task.spaces, config.hidden, LEARNERS[config.learner].has_critic)
    activations = 4 * config.hidden * config.steps_per_round
    rollout = (6 * len(task.spaces.observation_scale) + 24) * config.steps_per_round
    live_clients = config.clients if config.device == "cuda" else 1
    return 4 * (
        config.clients * (8 * sum(architecture.sizes) + rollout) + live_clients * activations
    )


def _batches(tasks: Mapping[str, Task], runs: Batch[Config]) -> list[Batch[Config]]:
    """On a CPU each run is alone, so that no shape, and hence no bit, depends on the others."""
    alike: dict[str, Batch[Config]] = defaultdict(list)
    for run in runs:
        alike[
            json.dumps(run.identity | dict.fromkeys(("seed", *GameSettings.model_fields)))
        ].append(run)
    batches = []
    for group in alike.values():
        config, size = group[0].config, 1
        if config.device == "cuda" and config.env in TENSOR_TASKS:
            size = max(1, _GPU_BATCH_BYTES // _working_bytes(config, tasks[config.env]))
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


def _train(
    tasks: Mapping[str, Task], own: Extensions, batch: Batch[Config], resources: Resources
) -> list[RunResult]:
    configs = [run.config for run in batch]
    return train(configs, tasks[configs[0].env], own, resources.count_rounds)


def _return_drop(summary: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """The mean return of the clean run with the same seed and settings, less each run's."""
    mean_return = pd.to_numeric(summary["mean_return"])
    twins = [summary[name] for name in ("seed", *factors) if name != "strategy"]
    clean = mean_return.where(summary["strategy"] == "clean").groupby(twins).transform("max")
    return pd.DataFrame({"return_drop": clean - mean_return})
