"""Draw the planner's time and loss against the number of clients, from the stored CSV alone."""

from pathlib import Path

import pandas as pd

from fedcore.plotting import Plotter
from frl_sage.game import STRATEGIES

ROOT = Path(__file__).parents[2]
GAME = ["clients", "defense_share", "seed"]
LABELS = {
    "clients": "Clients",
    "seconds": "Time to choose and score a plan (s)",
    "excess": "Loss above the stackelberg plan (%)",
}


def main() -> None:
    table = pd.read_csv(ROOT / "experiments" / "results" / "planner" / "solvers.csv")
    best = table[table["solver"] == "stackelberg"].set_index(GAME)["loss"].rename("best")
    table = table.join(best, on=GAME)
    table["excess"] = table["loss"] / table["best"] - 1
    table["budget"] = table["defense_share"].map("Defense budget {:.0%}".format)
    plotter = Plotter(ROOT / "docs" / "figures", LABELS, list(STRATEGIES), formats=["png"])
    for name, y, log in (("planner_time", "seconds", "xy"), ("planner_loss", "excess", "x")):
        paths = plotter.curves(name, table, x="clients", y=y, hue="solver", panel="budget", log=log)
        print(f"Wrote {paths[0]}")


if __name__ == "__main__":
    main()
