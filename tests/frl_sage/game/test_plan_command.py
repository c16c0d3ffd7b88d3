"""`frl-sage plan`, as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from frl_sage.cli import app

EXAMPLE = Path(__file__).parents[3] / "examples" / "clients.csv"
HEADER = "client,damage_weight,defense_cost,attack_cost\n"
BUDGETS = ("--defense-budget", "10", "--attack-budget", "50")


def plan(*arguments):
    return CliRunner().invoke(app, ["plan", *map(str, arguments)])


@pytest.fixture
def pair(tmp_path):
    path = tmp_path / "pair.csv"
    path.write_text(HEADER + "007,3,10,1\nNA,100,10,50\n")
    return path


def test_json_holds_the_plan_and_its_proof(pair):
    expected = {
        "protect": ["NA"],
        "attack": ["007"],
        "defender_utility": -13,
        "attacker_utility": 2,
        "bound": -13,
        "optimal": True,
        "gain_over_none": 87,
        "gain_over_greedy": 0,
    }
    assert json.loads(plan(pair, *BUDGETS, "--json").stdout).items() >= expected.items()


def test_another_solver_is_measured_against_the_optimum(pair):
    report = json.loads(plan(pair, *BUDGETS, "--solver", "cheapest", "--json").stdout)
    assert (report["defender_utility"], report["bound"], report["optimal"]) == (-110, -13, False)
    assert "88.2% (not proved optimal" in plan(pair, *BUDGETS, "--solver", "cheapest").stdout


def test_the_options_reach_the_game():
    options = ("--single-target", "--objective", "net-gain", "--defense-budget", "0", "--json")
    report = json.loads(plan(EXAMPLE, *options).stdout)
    assert (report["attack"], report["defender_utility"]) == (["Central Hospital"], -88)


def test_regret_is_reported_and_repeatable():
    first, second = (plan(EXAMPLE, "--weight-error", "20%", "--json").stdout for _ in range(2))
    assert first == second
    assert 0 < json.loads(first)["regret"]["mean"] < json.loads(first)["regret"]["max"]
    assert "in 30 of 30 draws" in plan(EXAMPLE, "--weight-error", "0").stdout


def test_the_budget_curve_is_written_but_never_over_a_file(pair, tmp_path):
    arguments, table = (pair, *BUDGETS, "--budget-curve", tmp_path), tmp_path / "budget_curve.csv"
    table.write_text("mine")
    assert plan(*arguments).exit_code == 2
    assert table.read_text() == "mine"
    assert plan(*arguments, "--overwrite").exit_code == 0
    losses = pd.read_csv(table).query("solver == 'stackelberg'")["loss"].tolist()
    assert (losses[0], losses[-1]) == (100, 13)
    assert (tmp_path / "budget_curve.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_the_terminal(tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text(HEADER + '[red]a,9,1,1\n\x1b[2Jb,9,1,1\n"c\nGap 0%",9,1,1\n')
    output = plan(path, "--defense-budget", "100%", "--attack-budget", "100%").stdout
    assert r"  [red]a, '\x1b[2Jb', 'c\nGap 0%'" in output.splitlines()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--defense-budget", "lots", "defense budget"),
        ("--attack-budget", "120%", "attack budget"),
        ("--solver", "best", "choose from stackelberg"),
        ("--time-limit", "0", "time limit"),
        ("--time-limit", "nan", "time limit"),
        ("--weight-error", "20", "such as 20%"),
        ("--decimal", ";", "decimal mark"),
        ("--budget-curve", EXAMPLE, "takes a folder"),
    ],
)
def test_bad_options_exit_2_with_the_cause(pair, option, value, message):
    result = plan(pair, option, value)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_file_is_named(tmp_path):
    result = plan(tmp_path / "absent.csv")
    assert result.exit_code == 2
    assert "absent.csv: can't read" in result.stderr


def test_planning_imports_no_heavy_library():
    script = f"""
import sys
from frl_sage.cli import app
assert "numpy" not in sys.modules
app(["plan", {str(EXAMPLE)!r}], standalone_mode=False)
assert not {{"torch", "pandas", "scipy"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "proved optimal" in result.stdout
