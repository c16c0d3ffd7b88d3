"""Train the studies into OUT/<study>. It resumes, and trains a run that studies share only once.

Usage: reproduce.py OUT [STUDY ...], by default all studies.
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from statistics import median

from fedcore.config import read_settings
from fedcore.errors import InputError, RunError
from fedcore.workers import usable_cores

EXPERIMENTS = Path(__file__).resolve().parent
PACKAGES = {"frl": "frl_sage", "trust": "trust_dqn"}


def module(study, name):
    return import_module(f"{PACKAGES[study.split('-')[0]]}.{name}")


def configs_of(study):
    settings = read_settings(EXPERIMENTS / f"{study}.toml")
    del settings["out"]
    cases, grid = settings.pop("case", [{}]), module(study, "config").Config.grid
    return [config for case in cases for config in grid(**settings | case)]


def records_in(folder):
    manifest = folder / "runs.json"
    return json.loads(manifest.read_bytes())["runs"] if manifest.exists() else {}


def seconds_per_round(study):
    """As the median stored run took. Of the image studies, only the baseline has usual times."""
    timed = "trust-baseline" if study.startswith("trust") else study
    records = records_in(EXPERIMENTS / "results" / timed).values()
    return median([run["wall_seconds"] / run["config"]["rounds"] for run in records] or [0])


def reproduce(out, studies):
    runs = {study: module(study, "study").plan(configs_of(study)) for study in studies}
    done = {name for folder in out.glob("*") for name in records_in(folder)}
    pace = {study: seconds_per_round(study) for study in studies}
    seconds = {
        run.id: run.config.rounds * pace[study]
        for study in studies
        for run in runs[study]
        if run.id not in done
    }
    minutes = sum(seconds.values()) / 60 / usable_cores(None)
    print(f"{len(seconds):,} run(s) to train: about {minutes:,.0f} minutes at the stored pace.")
    for study in studies:
        api, wanted = module(study, "study"), {run.id for run in runs[study]}
        for folder in sorted(out.glob("*")):
            if wanted & records_in(folder).keys():
                api.store_in(out / study).adopt(api.store_in(folder), wanted)
        print(study, flush=True)
        api.sweep(configs_of(study), out / study)


if __name__ == "__main__":
    try:
        every = sorted(path.stem for path in EXPERIMENTS.glob("*.toml"))
        if unknown := set(sys.argv[2:]) - set(every):
            raise InputError(f"No study {unknown.pop()!r}. Choose from {', '.join(every)}.")
        reproduce(Path(sys.argv[1]), sys.argv[2:] or every)
    except (InputError, RunError) as error:
        sys.exit(f"Error: {error}")
