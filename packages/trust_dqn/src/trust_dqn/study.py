"""The Python API: check a grid of configs, train what is missing, and store the results."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import torch

from fedcore.config import choose
from fedcore.devices import resolve_hardware
from fedcore.errors import InputError
from fedcore.results import Results
from fedcore.robust import RULES
from fedcore.store import RunResult, Store
from fedcore.sweep import Batch, Resources, Run, run_sweep
from trust_dqn.config import Config
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.defense.trained import digest
from trust_dqn.simulation.data import ImageSet, load_images
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.federation import simulate
from trust_dqn.simulation.models import MODELS
from trust_dqn.simulation.population import SCHEDULES, share_of

# Raise this whenever a change alters results, so that stored runs are never taken for new ones.
REVISION = 1
# The same, for a change to the trained defense alone.
FROZEN_REVISION = 2
MAX_PARTICIPANTS = 2000
MAX_CLIENT_ROWS = 10**7
_MOST_GPU_WORKERS, _GPU_RUN_BYTES, _GPU_CLIENT_BYTES = 4, 6 * 2**30, 16 * 2**20
_FACTORS = ("defense", "controller", "signals", "learning", "attack", "alpha")


def sweep(
    configs: Iterable[Config],
    out: Path | str,
    *,
    extensions: Extensions | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Train each config that `out` doesn't hold yet, and return the tables of all of them."""
    own, configs = extensions or Extensions(), list(configs)
    for config in configs:
        _check_settings(config, own)
    runs, train = plan(configs), partial(_train, own)
    return run_sweep(
        runs, train, store_in(out), jobs=jobs, scheduler=scheduler, gpu_workers=gpu_workers(runs)
    )


def gpu_workers(runs: Iterable[Run[Config]]) -> int:
    """While one run judges its updates on the host, another can train, if both fit in memory."""
    on_gpu = [run.config for run in runs if run.config.device == "cuda"]
    if not on_gpu:
        return 1
    participants = max(share_of(config.clients, config.participation) for config in on_gpu)
    fitting = torch.cuda.mem_get_info()[0] // (_GPU_RUN_BYTES + participants * _GPU_CLIENT_BYTES)
    return max(1, min(fitting, _MOST_GPU_WORKERS))


def store_in(folder: Path | str) -> Store:
    return Store(Path(folder), "trust-dqn", _FACTORS)


def plan(configs: Iterable[Config]) -> list[Run[Config]]:
    """Each config, with what else decides its result."""
    configs, load = [_resolved(config) for config in configs], cache(load_images)
    # Before the images, which may need a download.
    digests = {path: digest(path) for path in {c.weights for c in configs if c.frozen}}
    runs = [as_run(config, load(config.dataset, config.data_folder)) for config in configs]
    for run in runs:
        if run.config.frozen:
            run.identity["weights"] = digests[run.config.weights]
            run.identity["frozen_revision"] = FROZEN_REVISION
        # It evades the shipped weights under any defense. Only the oracle never hears it.
        if run.config.attack == "adaptive" and run.config.defense != "oracle":
            run.identity["evaded_weights"] = digest(None)
    return runs


def _resolved(config: Config) -> Config:
    weights = config.weights and config.weights.expanduser().absolute()
    # Only our own models are known to learn as well in bfloat16.
    if config.precision == "auto" and config.model not in MODELS:
        config = config.model_copy(update={"precision": "float32"})
    return resolve_hardware(config).model_copy(update={"weights": weights})


def _check_settings(config: Config, own: Extensions) -> None:
    own.attack(config)
    own.model(config)
    own.defense(config)
    if config.defense in RULES:
        own.defense(config)()  # Refuses too few participants.
    choose("signals", config.signals, BUDGETS, {})
    choose("attackers", config.attackers, SCHEDULES, {})
    if (count := share_of(config.clients, config.participation)) > MAX_PARTICIPANTS:
        raise InputError(
            f"A round would hold {count:,} updates in memory; the limit is {MAX_PARTICIPANTS:,}. "
            "Lower --clients or --participation."
        )
    if config.clients * config.rounds > MAX_CLIENT_ROWS:
        raise InputError(f"--clients times --rounds exceeds {MAX_CLIENT_ROWS:,}. Lower one.")


def as_run(config: Config, data: ImageSet) -> Run[Config]:
    if config.target >= len(data.classes):
        raise InputError(f"--target {config.target}: the classes are 0 to {len(data.classes) - 1}.")
    if config.validation_size + config.clients > data.train_size:
        raise InputError(
            f"{data.train_size:,} training images are too few for --validation-size "
            f"{config.validation_size} and --clients {config.clients}. Lower one."
        )
    identity = config.identity() | {"dataset": data.name, "data": data.digest, "revision": REVISION}
    # A worker has neither this process's folder nor its variables.
    return Run(config.model_copy(update={"data": config.data_folder}), identity)


def images_of(run: Run[Config]) -> ImageSet:
    data = load_images(run.config.dataset, run.config.data)
    if data.digest != run.identity["data"]:
        raise InputError("The images differ from those that the command started with.")
    return data


def _train(own: Extensions, batch: Batch[Config], resources: Resources) -> list[RunResult]:
    (run,) = batch
    if run.config.frozen and digest(run.config.weights) != run.identity["weights"]:
        raise InputError("The trained weights differ from those that the command started with.")
    saved = None if own.chosen_by(run.config) else resources.checkpoint(run.id)
    return [simulate(run.config, images_of(run), own, resources, saved)]
