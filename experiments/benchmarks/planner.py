"""Measure the planner, and store the rows under experiments/results/planner/.

A run replaces only the rows that it measures again, so a long study can go in parts.
"""

import math
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from planner_games import interdiction_games, paper_style_game

from fedcore.errors import InputError
from fedcore.files import write_csv
from frl_sage.game import STRATEGIES, Game, Outcome, least_loss, play, solve

RESULTS = Path(__file__).parents[1] / "results" / "planner"
SHARES = (0.05, 0.2)

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
def solvers(clients: list[int], seeds: int = 10, first_seed: int = 0, others: bool = True) -> None:
    """Time and loss of stackelberg and the other solvers, on paper-style games of these sizes."""
    STRATEGIES["slsqp"](paper_style_game(5, 0.2, 0), np.random.default_rng(0))  # Loads scipy.
    rows = []
    for size, share, seed in product(clients, SHARES, range(first_seed, first_seed + seeds)):
        game = paper_style_game(size, share, seed)
        plan, times = timed(partial(solve, game))
        key = {"clients": size, "defense_share": share, "seed": seed}
        proof = {"proved": int(plan.optimal), "gap": plan.gap, "peak_mb": peak_megabytes()}
        rows.append(key | {"solver": "stackelberg", "loss": plan.loss} | times | proof)
        for name in [name for name in STRATEGIES if others and name != "stackelberg"]:
            with suppress(InputError):  # A game past the solver's limit leaves no row.
                outcome, times = timed(partial(choose_and_play, name, game, seed))
                rows.append(key | {"solver": name, "loss": outcome.loss} | times)
    store("solvers", rows, ["clients", "defense_share", "seed", "solver"])


@app.command()
def training(clients: list[int], seeds: int = 10) -> None:
    """The work-limited `stackelberg` strategy plus `play`, as a training run calls them."""
    rows = []
    for size, share, seed in product(clients, SHARES, range(seeds)):
        game = paper_style_game(size, share, seed)
        outcome, times = timed(partial(choose_and_play, "stackelberg", game, seed))
        key = {"clients": size, "defense_share": share, "seed": seed}
        rows.append(key | {"excess_loss": outcome.loss / least_loss(game, 5)[0] - 1} | times)
    store("training", rows, ["clients", "defense_share", "seed"])


@app.command()
def interdiction(files: list[Path]) -> None:
    """Compare with the published optima in JSON Lines files of interdiction instances."""
    rows = []
    for path, objective in product(files, ("damage", "net-gain")):
        for name, game, optimum in interdiction_games(path, objective):
            plan, times = timed(partial(solve, game))
            key = {"family": path.stem, "instance": name, "objective": objective}
            found = {"items": game.n_clients, "optimum": optimum, "found": math.floor(plan.loss)}
            rows.append(key | found | {"proved": int(plan.optimal)} | times)
    store("interdiction", rows, ["family", "instance", "objective"])


def choose_and_play(strategy: str, game: Game, seed: int) -> Outcome:
    return play(game, STRATEGIES[strategy](game, np.random.default_rng([1, seed])))


def timed[Result](job: Callable[[], Result]) -> tuple[Result, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return result, {"seconds": round(wall, 5), "cpu_seconds": round(cpu, 5)}


def peak_megabytes() -> int:
    """Of the whole process so far, as Linux counts it."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def store(name: str, rows: list[dict[str, Any]], key: list[str]) -> None:
    path, table = RESULTS / f"{name}.csv", pd.DataFrame(rows)
    if path.exists():
        table = pd.concat([pd.read_csv(path), table]).drop_duplicates(key, keep="last")
    write_csv(path, table.sort_values(key), digits=9)
    print(f"Wrote {path}")


if __name__ == "__main__":
    app()
