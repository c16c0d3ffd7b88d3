"""The `trust-dqn` command. Heavy imports wait until a command needs them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedcore.cli import Settings, new_app, reporting_errors, training_command
from trust_dqn.config import Config
lazy from fedcore.report import print_paths, print_report
lazy from fedcore.results import Results
lazy from trust_dqn import study
lazy from trust_dqn.figures import comparison, draw
lazy from trust_dqn.training import pipeline
lazy from trust_dqn.training.curriculum import lessons

# The paper's Table 6.
_ABLATION_SEEDS = "42,64,128,200,256"
_COMPARISON_SEEDS = "42-46"

app = new_app("Defend federated image training with a trust-aware DQN aggregator.")


def _start(configs: list[Config], out: Path, **execution: Any) -> None:
    results = study.sweep(configs, out, **execution)
    print_report(comparison(results), [*results.paths, *draw(out)])


def _cross_controllers(given: Settings) -> Settings:
    if given.keys() & {"defense", "controller"}:
        return given
    return {"controller": "dqn,linear-q,policy-gradient,threshold,random", **given}


def _add_command(name: str, summary: str, **shape: Any) -> None:
    command = training_command(Config, _start, out=f"results/trust-dqn-{name}", **shape)
    app.command(name, help=summary)(command)


_add_command("run", "Train once.")
_add_command(
    "ablate",
    "Signal budgets x seeds. A comma list on any option adds an axis.",
    axes={"signals": "extended,full,no-validation,directional", "seed": _ABLATION_SEEDS},
)
_add_command(
    "compare",
    "Controllers or defenses x seeds. All controllers, unless --defense or --controller is given.",
    axes={"seed": _COMPARISON_SEEDS},
    complete=_cross_controllers,
)
_add_command(
    "sweep",
    "Dirichlet alpha x seeds. A comma list on any option adds an axis.",
    axes={"alpha": "0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1,5", "seed": _COMPARISON_SEEDS},
)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for traces and weights.")] = Path(
        "results/trust-dqn-train"
    ),
    dataset: Annotated[str, typer.Option(metavar="NAME", help="As for `run`.")] = "cifar10",
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="As for `run`.")] = None,
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="Cut each federation short, for a trial.")
    ] = None,
    held_out: Annotated[
        bool,
        typer.Option(
            "--held-out", help="Also test on federations and attacks left out of the fit."
        ),
    ] = False,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda.")] = "auto",
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="CPU cores to use. [default: all]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster.")
    ] = None,
) -> None:
    """Fit the belief and the controllers on simulated federations, for `--weights`."""
    with reporting_errors():
        planned = lessons(dataset=dataset, data=data, device=device, rounds=rounds)
        folder = out.expanduser()
        print_paths(
            pipeline.train(planned, folder, held_out=held_out, jobs=jobs, scheduler=scheduler)
        )


@app.command()
def plot(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Redraw the table and figures of a results folder from its CSVs."""
    with reporting_errors():
        results = Results(folder)
        print_report(comparison(results), draw(folder), results.warnings)
