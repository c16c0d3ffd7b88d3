"""Both command lines, as users call them."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from fedcore.plotting import Plotter
from fedcore.robust import RULES
from fedcore.store import Store
from frl_sage import aggregators, game
from frl_sage import attacks as rl_attacks
from frl_sage import cli as rl_cli
from trust_dqn import cli as image_cli
from trust_dqn.defense.controllers import CONTROLLERS
from trust_dqn.defense.signals import BUDGETS
from trust_dqn.simulation.extensions import ATTACKS
from trust_dqn.simulation.models import MODELS
from trust_dqn.simulation.population import SCHEDULES

CLIS = {"frl-sage": rl_cli, "trust-dqn": image_cli}
TINY_RL = "--rounds 2 --clients 5 --rollout-steps 4 --hidden 8"
TINY_IMAGES = "--dataset shapes --rounds 2 --clients 40 --participation 0.1 --validation-size 20"
SWEEPS = [
    f"frl-sage sweep {TINY_RL} --strategy stackelberg,clean --seeds 0-9",
    f"trust-dqn compare {TINY_IMAGES} --controller random --seeds 0-4",
]


def call(line, *more):
    tool, *arguments = line.split()
    return CliRunner().invoke(CLIS[tool].app, [*arguments, *map(str, more)], catch_exceptions=False)


def csv_bytes(folder):
    return [(folder / f"{name}.csv").read_bytes() for name in ("rounds", "clients", "summary")]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(Plotter, "_figure", lambda *args, **kwargs: [])


@pytest.mark.parametrize(
    ("line", "columns", "figure"),
    [
        (
            f"frl-sage sweep --scenario all --strategy greedy,none --seeds 1 --jobs 1 {TINY_RL}",
            {
                "rounds": "round env_steps train_return eval_return n_defended n_attacked damage "
                "defender_utility attacker_utility",
                "clients": "round client damage_weight defense_cost attack_cost defended attacked",
                "summary": "final_return mean_return return_drop damage defender_utility",
            },
            "eval_return",
        ),
        (
            f"trust-dqn run {TINY_IMAGES}",
            {
                "rounds": "round accuracy asr asr_all roc_auc ece reward",
                "clients": "round client selected samples malicious direction magnitude "
                "validation scale loss relabeling pull novelty spatial residual belief signal "
                "action trust weight",
                "summary": "accuracy asr asr_all roc_auc ece tpr fpr convergence_round reward",
            },
            "trust",
        ),
    ],
)
def test_a_command_writes_its_tables_and_figures(line, columns, figure):
    result = call(line)
    (folder,) = Path("results").iterdir()
    assert "Rounds" in result.stderr
    assert f"Wrote {folder / 'figures' / figure}.png and .pdf" in result.stdout
    for table, names in columns.items():
        header = (folder / f"{table}.csv").read_text().splitlines()[0]
        assert re.fullmatch("run_id,seed,.*," + names.replace(" ", ","), header)


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("frl-sage sweep", 8 * 5),
        ("frl-sage sweep --scenario ALL --strategy none --seeds 1,2", 4 * 2),
        ("trust-dqn ablate", 4 * 5),
        ("trust-dqn ablate --signals No_Validation --trigger-position 3,4", 5),
        ("trust-dqn compare", 5 * 5),
        ("trust-dqn compare --defense trust,fedavg", 2 * 5),
        ("trust-dqn sweep", 11 * 5),
    ],
)
def test_a_commands_own_axis_takes_all_values_unless_some_are_given(monkeypatch, line, runs):
    def stop(configs, *args, **kwargs):
        raise SystemExit(len(configs))

    monkeypatch.setattr(f"{line.split()[0].replace('-', '_')}.study.sweep", stop)
    assert call(line).exit_code == runs


def test_options_beat_the_file_and_the_file_beats_the_defaults(no_figures):
    Path("a.toml").write_text('rounds = 9\nepochs = 2\nseeds = 3\nout = "there"\n')
    call(f"frl-sage run --config a.toml {TINY_RL}")
    (record,) = json.loads(Path("there/runs.json").read_text())["runs"].values()
    assert [record["config"][name] for name in ("rounds", "epochs", "seed")] == [2, 2, 3]


def test_cases_share_the_files_other_settings_and_options_beat_them(monkeypatch):
    def stop(configs, *args, **kwargs):
        raise SystemExit(str([(c.alpha, c.target, c.rounds) for c in configs]))

    monkeypatch.setattr("trust_dqn.study.sweep", stop)
    cases = "[[case]]\nAlpha = [1, 2]\n[[case]]\ntarget = 4\nrounds = 5\n"
    Path("a.toml").write_text("seeds = 1\nalpha = 3\ndefense = 'trust'\n" + cases)
    shown = call("trust-dqn compare --config a.toml --rounds 9").output
    assert shown.strip() == "[(1.0, 0, 9), (2.0, 0, 9), (3.0, 4, 9)]"


def test_divergence_is_reported_by_the_run_and_again_by_plot(no_figures):
    assert "diverged to NaN" in call(f"trust-dqn run {TINY_IMAGES} --lr 1e30 --out there").stderr
    assert "diverged to NaN" in call("trust-dqn plot there").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frl-sage run --strategy best", "--strategy 'best': choose from stackelberg"),
        ("frl-sage run --seed 1,2", "Use `sweep` for lists"),
        ("frl-sage run --clients 1000000000", "--clients '1000000000'"),
        ("frl-sage run --hidden 4096", "GB; the limit is"),
        ("frl-sage run --defense-budget lots", "not a budget"),
        ("frl-sage run --lr nan", "--lr 'nan'"),
        ("frl-sage run --minibatches 999", "--minibatches 999 exceeds"),
        ("frl-sage run --aggregator krum --clients 3 --assumed-attackers 1", "needs 5 updates"),
        ("frl-sage run --env MountainCar-v0 --physics-spread 1", "--physics-spread works only"),
        ("frl-sage run --config missing.toml", "missing.toml"),
        ("frl-sage sweep --clients 5000 --rounds 1", "slsqp takes at most"),
        ("frl-sage sweep --jobs 0", "--jobs 0"),
        ("frl-sage plot nowhere", "is this a results folder"),
        ("trust-dqn run --device cuda", "finds no GPU"),
        ("trust-dqn run --participation 1.5", "--participation '1.5'"),
        ("trust-dqn run --dataset shapes --target 10", "classes are 0 to 9"),
        ("trust-dqn run --dataset shapes --validation-size 4000", "too few"),
        ("trust-dqn run --trigger-position 30,0", "off the image"),
        ("trust-dqn run --trigger-position 1,2,3", "one ROW,COL pair"),
        ("trust-dqn run --clients 50000", "updates in memory"),
        ("trust-dqn run --data nowhere", "is not a folder"),
        ("trust-dqn ablate --signals all", "choose from extended"),
        ("trust-dqn run --clients 1000000000", "--clients '1000000000'"),
        ("trust-dqn run --config misspelled.toml", "Did you mean 'participation'"),
        ("trust-dqn run --defense bulyan --assumed-attackers 1", "needs 7 updates"),
        ("trust-dqn run --weights misspelled.toml", "as trained trust-dqn weights"),
        ("trust-dqn train --rounds 0", "--rounds 0"),
        ("frl-sage run --device cuda", "finds no GPU"),
    ],
)
def test_bad_input_exits_2_with_one_line_before_anything_is_written(monkeypatch, line, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.delattr("trust_dqn.simulation.data.official.Official.download")
    Path("misspelled.toml").write_text("partcipation = 0.5")
    result = call(line)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("tool", "choices"),
    [
        ("frl-sage", [*game.STRATEGIES, *rl_attacks.ATTACKS, *aggregators.AGGREGATORS]),
        ("trust-dqn", [*BUDGETS, *CONTROLLERS, *ATTACKS, *SCHEDULES, *MODELS, *RULES]),
    ],
)
def test_help_names_every_choice_and_imports_nothing_heavy(tool, choices):
    command = [
        sys.executable,
        "-X",
        "importtime",
        Path(sys.executable).parent / tool,
        "run",
        "--help",
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|numpy|pandas)$", shown.stderr, re.MULTILINE)
    assert [name for name in choices if name not in "".join(shown.stdout.split())] == []


def wait_for(condition, failure):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.002)


def kill_a_busy_worker_after_the_first_run(cluster, patch):
    killed, park = [], Store.park

    def kill_and_park(*arguments):
        if not killed:
            busy = [worker for worker in cluster.scheduler.workers.values() if worker.processing]
            killed.append(psutil.Process(busy[0].pid))
            killed[0].kill()
        park(*arguments)

    patch.setattr(Store, "park", kill_and_park)
    return killed


def interrupt(line, how, once):
    tool, *arguments = line.split()
    process = psutil.Popen([Path(sys.executable).parent / tool, *arguments, "--out", "killed"])
    wait_for(lambda: list(Path("killed").glob(once)), f"{once} never appeared")
    workers = process.children(recursive=True)
    process.send_signal(how)
    assert process.wait() != 0
    wait_for(lambda: not any(map(is_alive, workers)), "a worker outlived its command")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("line", SWEEPS)
def test_one_job_killed_pools_and_a_cluster_that_loses_a_worker_give_the_same_bytes(
    line, no_figures, cluster
):
    line += " --device cpu"
    call(line, "--jobs", 1, "--out", "alone")
    with pytest.MonkeyPatch.context() as patch:
        killed = kill_a_busy_worker_after_the_first_run(cluster, patch)
        call(line, "--scheduler", cluster.scheduler_address, "--out", "cluster")
    assert not is_alive(*killed)

    interrupt(f"{line} --jobs 1", signal.SIGKILL, once="runs.json")
    interrupt(f"{line} --jobs 2", signal.SIGINT, once=".pending/*.json")
    interrupt(f"{line} --jobs 2", signal.SIGKILL, once=".pending/*.json")
    assert " 0 already stored" not in call(line, "--jobs", 1, "--out", "killed").stderr

    assert csv_bytes(Path("alone")) == csv_bytes(Path("killed")) == csv_bytes(Path("cluster"))
    assert pd.read_csv("alone/summary.csv")["run_id"].nunique() >= 5
