"""The Python API: check a grid of configs, train what is missing, and store the results."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from fedcore.config import choose
from fedcore.devices import resolve_hardware
from fedcore.errors import InputError
from fedcore.results import Results
from fedcore.store import RunResult, Store
from fedcore.sweep import Batch, Resources, Run, run_sweep
from trust_dqn.config import Config
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.simulation.data import ImageSet, load_images
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.federation import simulate
from trust_dqn.simulation.models import MODELS
from trust_dqn.simulation.population import SCHEDULES, share_of

# Raise this whenever a change alters results, so that stored runs are never taken for new ones.
REVISION = 1
MAX_PARTICIPANTS = 2000
MAX_CLIENT_ROWS = 10**7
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
    load = cache(load_images)
    runs = [_as_run(resolve_hardware(c), load(c.dataset, c.data_folder)) for c in configs]
    store = Store(Path(out), "trust-dqn", _FACTORS)
    return run_sweep(runs, partial(_train, own), store, jobs=jobs, scheduler=scheduler)


def _check_settings(config: Config, own: Extensions) -> None:
    own.attack(config)
    own.defense(config)
    choose("signals", config.signals, BUDGETS, {})
    choose("attackers", config.attackers, SCHEDULES, {})
    choose("model", config.model, MODELS, {})
    if (count := share_of(config.clients, config.participation)) > MAX_PARTICIPANTS:
        raise InputError(
            f"A round would hold {count:,} updates in memory; the limit is {MAX_PARTICIPANTS:,}. "
            "Lower --clients or --participation."
        )
    if config.clients * config.rounds > MAX_CLIENT_ROWS:
        raise InputError(f"--clients times --rounds exceeds {MAX_CLIENT_ROWS:,}. Lower one.")


def _as_run(config: Config, data: ImageSet) -> Run[Config]:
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


def _train(own: Extensions, batch: Batch[Config], resources: Resources) -> list[RunResult]:
    (run,) = batch
    data = load_images(run.config.dataset, run.config.data)
    if data.digest != run.identity["data"]:
        raise InputError("The images differ from those that the command started with.")
    return [simulate(run.config, data, own, resources)]
