"""Draw the planner's time and loss against the number of clients, from the stored CSV alone."""

from pathlib import Path

import pandas as pd

from fedcore.plotting import Plotter
from frl_sage.figures import STRATEGY_ORDER
from frl_sage.game import STRATEGIES

ROOT = Path(__file__).parents[2]
GAME = ["clients", "defense_share", "seed"]
LABELS = {
    "clients": "Clients",
    "cpu_seconds": "CPU time to choose and score a plan (s)",
    "excess": "Loss above the stackelberg plan (%)",
}


def main() -> None:
    table = pd.read_csv(ROOT / "experiments" / "results" / "planner" / "solvers.csv")
    best = table[table["solver"] == "stackelberg"].set_index(GAME)["loss"].rename("best")
    table = table.join(best, on=GAME)
    table["excess"] = table["loss"] / table["best"] - 1
    table["budget"] = table["defense_share"].map("Defense budget {:.0%}".format)
    table["rank"] = table["solver"].map(list(STRATEGIES).index)
    table = table.sort_values(["rank", *GAME])
    # These lose so much more that they would flatten the others.
    baseline = table["solver"].isin(["cheapest", "random", "none"])
    plotter = Plotter(ROOT / "docs" / "figures", LABELS, STRATEGY_ORDER, formats=["png"])
    for name, rows, y, log in (
        ("planner_time", table, "cpu_seconds", "xy"),
        ("planner_loss", table[~baseline], "excess", "x"),
        ("planner_loss_baselines", table[baseline], "excess", "x"),
    ):
        paths = plotter.curves(name, rows, x="clients", y=y, hue="solver", panel="budget", log=log)
        print(f"Wrote {paths[0]}")


if __name__ == "__main__":
    main()
