"""The `frl-sage` command. Heavy imports wait until a command needs them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedcore.cli import new_app, reporting_errors, training_command
from frl_sage.config import Config
from frl_sage.plan_command import plan
lazy from fedcore.report import print_report
lazy from fedcore.results import Results
lazy from frl_sage import study
lazy from frl_sage.figures import comparison, draw

_SWEEP_AXES = {
    "strategy": "stackelberg,greedy,slsqp,highest-weight,cheapest,random,none,clean",
    "seed": "0-4",
}

app = new_app("Decide which clients to protect in federated RL, and test the decision.")


def _start(configs: list[Config], out: Path, **execution: Any) -> None:
    results = study.sweep(configs, out, **execution)
    policy = study.policy_path(out, results.summary["run_id"].iloc[0])
    saved = policy if len(configs) == 1 else policy.parent
    print_report(comparison(results), [*results.paths, saved, *draw(out)])


app.command("run", help="Train once, and save the policy.")(
    training_command(Config, _start, out="results/frl-sage-run")
)
app.command("sweep", help="Strategies x seeds. A comma list on any option adds an axis.")(
    training_command(Config, _start, out="results/frl-sage-sweep", axes=_SWEEP_AXES)
)
app.command()(plan)


@app.command()
def plot(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Redraw the table and figures of a results folder from its CSVs."""
    with reporting_errors():
        results = Results(folder)
        print_report(comparison(results), draw(folder), results.warnings)
