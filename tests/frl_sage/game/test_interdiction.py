"""Published optima of knapsack interdiction. INTERDICTION_DATA names the folder of instances."""

import math
import os
import runpy
from pathlib import Path

import pytest

from frl_sage.game import solve

FOLDER = os.environ.get("INTERDICTION_DATA")
GAMES = Path(__file__).parents[3] / "experiments" / "benchmarks" / "planner_games.py"


@pytest.mark.skipif(not FOLDER, reason="INTERDICTION_DATA is not set")
@pytest.mark.parametrize("family", ["cclw", "denegre", "trs", "dcs"])
@pytest.mark.parametrize("objective", ["damage", "net-gain"])
def test_every_published_optimum_is_proved(family, objective):
    instances = runpy.run_path(str(GAMES))["interdiction_games"]
    games = list(instances(Path(FOLDER) / f"{family}.jsonl", objective))
    assert games
    for name, game, optimum in games:
        plan = solve(game, time_limit=10)
        assert (math.floor(plan.loss), plan.optimal) == (optimum, True), name
