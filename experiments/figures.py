"""Redraw every figure and table from CSVs: the stored studies, your own results/, and the docs."""

import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import tables
import trust_figures

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "experiments" / "results"
SHOWN_IN_DOCS = (
    ("frl-scenarios", "eval_return"),
    ("frl-budget", "mean_return_by_defense_budget"),
    ("frl-aggregators", "mean_return"),
)
# Hundreds of panels, which take a minute and say less than its table. `trust-dqn plot` draws them.
TABLE_ONLY = STORED / "trust-cases" / "runs.json"


def draw(manifest: Path) -> str:
    stored = json.loads(manifest.read_bytes())
    if not stored["runs"]:
        return f"No finished run in {manifest.parent.relative_to(ROOT)}"
    if stored["tool"].endswith(" train"):
        return f"Traces have no figures: {manifest.parent.relative_to(ROOT)}"
    import_module(stored["tool"].replace("-", "_") + ".figures").draw(manifest.parent)
    return f"Drew {manifest.parent.relative_to(ROOT) / 'figures'}"


if __name__ == "__main__":
    manifests = {*STORED.glob("*/runs.json"), *ROOT.glob("results/*/runs.json")} - {TABLE_ONLY}
    with ProcessPoolExecutor() as pool:
        for line in pool.map(draw, sorted(manifests)):
            print(line)
    for study, name in SHOWN_IN_DOCS:
        shutil.copy(
            STORED / study / "figures" / f"{name}.png", ROOT / "docs/figures" / f"{study}.png"
        )
    trust_figures.draw(ROOT / "docs/figures")
    tables.fill_docs()
