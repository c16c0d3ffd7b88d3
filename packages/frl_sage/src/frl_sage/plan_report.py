"""What `frl-sage plan` finds out, as a JSON-ready report, as text and as files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from fedcore.cli import printable
from fedcore.errors import InputError
from frl_sage.game import (
    STRATEGIES,
    Clients,
    Game,
    Plan,
    budget_curve,
    certify,
    heuristics,
    least_loss,
    play,
    regret,
    solve,
)
lazy from fedcore.files import write_csv
lazy from fedcore.plotting import Plotter
lazy from frl_sage.figures import STRATEGY_ORDER

Report = dict[str, Any]

_CURVE = "budget_curve"
_LINE_WIDTH = 88


def choose(game: Game, solver: str, time_limit: float, seed: int) -> Plan:
    """The solver's plan. Its bound always comes from the exact search."""
    if solver not in STRATEGIES:
        raise InputError(f"there is no solver {solver!r}: choose from {', '.join(STRATEGIES)}")
    if solver == "stackelberg":
        return solve(game, time_limit)
    outcome = play(game, STRATEGIES[solver](game, np.random.default_rng(seed)))
    return certify(outcome, least_loss(game, time_limit)[0])


def describe(clients: Clients, game: Game, plan: Plan, solver: str) -> Report:
    return {
        "protect": clients.named(plan.defended),
        "attack": clients.named(plan.attacked),
        "defender_utility": plan.defender_utility,
        "attacker_utility": plan.attacker_utility,
        "bound": plan.bound,
        "optimal": plan.optimal,
        "gap": plan.gap,
        "attack_exact": plan.exact,
        "damage": plan.damage,
        "gain_over_none": play(game, heuristics.none(game)).loss - plan.loss,
        "gain_over_greedy": play(game, heuristics.greedy(game)).loss - plan.loss,
        "defense_spent": float(game.defense_cost[plan.defended].sum()),
        "defense_budget": game.defense_budget,
        "attack_spent": float(game.attack_cost[plan.attacked].sum()),
        "attack_budget": game.attack_budget,
        "clients": game.n_clients,
        "solver": solver,
    }


def describe_regret(game: Game, plan: Plan, error: float, time_limit: float, seed: int) -> Report:
    found = regret(game, plan.defended, error, seed=seed, time_limit=time_limit)
    return {
        "weight_error": error,
        "draws": len(found.loss),
        "mean": float(found.amounts.mean()),
        "max": float(found.amounts.max()),
        "mean_loss": float(found.loss.mean()),
        "still_optimal": int(np.sum(found.amounts == 0)),
        "proved": found.proved,
    }


def check_curve_folder(folder: Path, overwrite: bool) -> None:
    if not next(path for path in (folder, *folder.absolute().parents) if path.exists()).is_dir():
        raise InputError(f"--budget-curve takes a folder, but a file is in the way of {folder}")
    for path in (folder / f"{_CURVE}.{suffix}" for suffix in ("csv", "png", "pdf")):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: name another folder, or pass --overwrite")


def write_curve(game: Game, folder: Path, time_limit: float) -> list[str]:
    rows = []
    for budget, best in budget_curve(game, time_limit=time_limit).items():
        priced = replace(game, defense_budget=budget)
        greedy = certify(play(priced, heuristics.greedy(priced)), -best.bound)
        rows += [
            {
                "defense_budget": budget,
                "solver": solver,
                "loss": plan.loss,
                "loss_bound": 0.0 - plan.bound,
                "optimal": int(plan.optimal),
                "n_defended": int(plan.defended.sum()),
                "defense_spent": game.defense_cost @ plan.defended,
                "damage": plan.damage,
            }
            for solver, plan in (("stackelberg", best), ("greedy", greedy))
        ]
    table, path = pd.DataFrame(rows), folder / f"{_CURVE}.csv"
    write_csv(path, table, digits=12)
    charged = "damage" if game.objective == "damage" else "attacker's net gain"
    plotter = Plotter(folder, {"loss": f"Loss (protection + {charged})"}, STRATEGY_ORDER)
    title = f"What a defense budget is worth (yours: {_number(game.defense_budget)})"
    figures = plotter.curves(_CURVE, table, x="defense_budget", y="loss", hue="solver", title=title)
    return [str(written) for written in (path, *figures)]


def as_text(report: Report) -> str:
    shown = {key: _number(value) for key, value in report.items() if isinstance(value, float)}
    proof = "proved optimal"
    if not report["optimal"]:
        proof = f"not proved optimal; no plan has a defender utility above {shown['bound']}"
    lines = [
        f"Protect {len(report['protect']):,} of {report['clients']:,} clients, "
        f"for {shown['defense_spent']} of a budget of {shown['defense_budget']}:",
        *_name_lines(report["protect"]),
        f"The attacker then hits {len(report['attack']):,}, "
        f"for {shown['attack_spent']} of a budget of {shown['attack_budget']}:",
        *_name_lines(report["attack"]),
        "",
        f"Defender utility         {shown['defender_utility']}",
        f"Attacker utility         {shown['attacker_utility']}",
        f"Gain over doing nothing  {shown['gain_over_none']}",
        f"Gain over greedy         {shown['gain_over_greedy']}",
        f"Gap                      {100 * report['gap']:.3g}% ({proof})",
    ]
    if not report["attack_exact"]:
        lines.append("The attack is the best one found, not a proved best: utilities may differ.")
    if "regret" in report:
        lines += ["", *_regret_lines(report["regret"])]
    return printable("\n".join(lines + [f"Wrote {path}" for path in report.get("files", ())]))


def _regret_lines(found: Report) -> list[str]:
    at_most = "" if found["proved"] else "at most "
    return [
        f"If each weight is off by up to {100 * found['weight_error']:g}% "
        f"({found['draws']} random draws):",
        f"Mean loss                {_number(found['mean_loss'])}",
        f"Mean regret              {at_most}{_number(found['mean'])}",
        f"Largest regret           {at_most}{_number(found['max'])}",
        f"Plan is proved optimal   in {found['still_optimal']} of {found['draws']} draws",
    ]


def _name_lines(names: list[str]) -> list[str]:
    """Names in lines that break only between names. An odd name is quoted and escaped."""
    lines: list[list[str]] = [[]]
    for name in names or ["(nobody)"]:
        shown = name if name.isprintable() and "," not in name else repr(name)
        if lines[-1] and len(", ".join([*lines[-1], shown])) > _LINE_WIDTH:
            lines.append([])
        lines[-1].append(shown)
    return ",\n".join("  " + ", ".join(line) for line in lines).split("\n")


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"
