"""The options of `frl-sage plan`. The work is imported late, to keep `--help` quick."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedcore.cli import reporting_errors
from fedcore.errors import InputError
from frl_sage.budget import Budget
lazy from frl_sage import plan_report
lazy from frl_sage.game import read_clients


class Charge(StrEnum):
    DAMAGE = "damage"
    NET_GAIN = "net-gain"


def plan(
    file: Annotated[
        Path,
        typer.Argument(
            help="A CSV with the columns client, damage_weight, defense_cost and attack_cost."
        ),
    ],
    defense_budget: Annotated[
        str, typer.Option(metavar="BUDGET", help="An amount, or a share of all defense costs.")
    ] = "5%",
    attack_budget: Annotated[
        str, typer.Option(metavar="BUDGET", help="An amount, or a share of all attack costs.")
    ] = "30%",
    single_target: Annotated[
        bool, typer.Option("--single-target", help="The attacker hits one client at most.")
    ] = False,
    objective: Annotated[
        Charge, typer.Option(help="Charge the defender the damage, or the attacker's net gain.")
    ] = Charge.DAMAGE,
    solver: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="stackelberg (exact), enumeration, greedy, slsqp, paper, highest-weight, "
            "cheapest, random or none.",
        ),
    ] = "stackelberg",
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Then settle for the best plan so far.")
    ] = 30,
    budget_curve: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write and draw the loss against the defense budget."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier budget curve.")
    ] = False,
    weight_error: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Report the regret if each weight is off by up to this (20%)."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, help="Seed for --weight-error and the random solver.")
    ] = 0,
    decimal: Annotated[
        str | None,
        typer.Option(metavar="MARK", help="The file's decimal mark, if its numbers are ambiguous."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only a JSON object.")] = False,
) -> None:
    """Choose whom to protect, from a CSV of clients."""
    with reporting_errors():
        error = None if weight_error is None else _share(weight_error)
        if budget_curve:
            budget_curve = budget_curve.expanduser()
            plan_report.check_curve_folder(budget_curve, overwrite)
        clients = read_clients(file, decimal)
        game = clients.game(
            defense_budget, attack_budget, single_target=single_target, objective=objective.value
        )
        solver = solver.strip().lower().replace("_", "-")
        chosen = plan_report.choose(game, solver, time_limit, seed)
        report = plan_report.describe(clients, game, chosen, solver)
        if error is not None:
            report["regret"] = plan_report.describe_regret(game, chosen, error, time_limit, seed)
        try:
            if budget_curve:
                report["files"] = plan_report.write_curve(game, budget_curve, time_limit)
        finally:  # A failed write doesn't cost the user the plan.
            typer.echo(json.dumps(report, indent=2) if as_json else plan_report.as_text(report))


def _share(stated: str) -> float:
    try:
        share = Budget.parse(stated).amount(1)
    except ValueError:
        share = None
    if share is None or share > 1:
        raise InputError(f"--weight-error takes a share up to 100%, such as 20%, not {stated!r}")
    return share
