"""The docs' tables of timings, with rows for each kind of CPU that the benchmark has run on."""

from functools import partial
from pathlib import Path

import pandas as pd

TIMINGS = Path(__file__).resolve().parent / "results" / "benchmarks" / "speed.csv"


def on_each_cpu(group, rows_of):
    timings = pd.read_csv(TIMINGS).query("group == @group")
    rows = [{"CPU": cpu, **row} for cpu, own in timings.groupby("machine") for row in rows_of(own)]
    table = pd.DataFrame(rows).fillna("")
    return table[sorted(table, key=lambda name: name in ("outside the loop, s", "peak MB"))]


def median_and_range(values, spec):
    return f"{values.median():{spec}} ({values.min():{spec}} to {values.max():{spec}})"


def throughput(timings, peers=()):
    """Our whole command against the peer's bare loop, repeat by repeat."""
    timings = timings.assign(
        whole=timings["work"] / timings["seconds"], loop=timings["work"] / timings["loop_seconds"]
    )
    loops = timings.groupby(["tool", "seed"])["loop"].median()
    for tool, runs in timings.groupby("tool", sort=False):
        is_ours = tool.startswith(("frl-sage", "trust-dqn"))
        whole = runs.set_index("seed")["whole"]
        yield {
            "tool": tool,
            "per second, loop": median_and_range(runs["loop"].round(-1), ",.0f"),
            "whole command": f"{whole.median().round(-1):,.0f}",
            "outside the loop, s": f"{(runs['seconds'] - runs['loop_seconds']).median():.1f}",
            "peak MB": f"{runs['peak_mb'].max():,.0f}",
            **{
                f"x {peer}": median_and_range(whole / loops[peer], ".2f")
                for peer in peers
                if is_ours and peer in loops
            },
        }


def seconds(timings, spec=".1f"):
    for tool, runs in timings.groupby("tool", sort=False):
        yield {"tool": tool, "seconds": median_and_range(runs["seconds"], spec)}


def defense_cost(timings):
    spent = timings.pivot(index="seed", columns="tool", values="cpu_seconds")
    for name in ("fedavg", "published", "default"):
        cost = median_and_range(spent[name] / spent["fedavg"] - 1, "+.1%")
        yield {
            "defense": name,
            "CPU seconds": median_and_range(spent[name], ".1f"),
            "cost": "" if name == "fedavg" else cost,
        }


TABLES = {
    f"speed-{group}": partial(on_each_cpu, group, rows_of)
    for group, rows_of in {
        "rl": partial(throughput, peers=("Stable-Baselines3", "rejax")),
        "sweep": seconds,
        "images": partial(throughput, peers=("pfl", "pfl-tuned")),
        "defense": defense_cost,
        "scale": throughput,
        "help_text": partial(seconds, spec=".2f"),
    }.items()
}
