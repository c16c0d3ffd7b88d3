"""The manual's examples run as a user's own scripts, and stored results keep opening."""

import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pandas as pd
import pytest

import frl_sage.config
import frl_sage.figures
import frl_sage.study
import trust_dqn.config
import trust_dqn.figures
import trust_dqn.study
from fedcore.config import read_settings
from fedcore.results import TABLES, Results
from fedcore.store import run_id
from frl_sage.rl.policy import load_policy

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests" / "samples" / "format-1"


@pytest.mark.parametrize(
    ("page", "index", "printed"),
    [
        ("frl-sage", 0, r"^500\.0$"),
        ("extending", 0, r"first +1 +3\n.* none +1 +10\n"),
        ("extending", 1, "drop-largest"),
        ("planner", 0, r"University Clinic.* True$"),
        ("protecting", 0, r"d: weight 0\.2.*\ne: weight 0\.00, belief 1\.00"),
    ],
)
def test_examples_run_outside_the_repository(tmp_path, page, index, printed):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "mine.py").write_text(re.findall(r"(?s)```python\n(.*?)```", text)[index])
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert re.search(printed, done.stdout), done.stdout + done.stderr


def test_the_slurm_script_runs_with_a_local_cluster_in_its_place(tmp_path, monkeypatch, cluster):
    stand_in = SimpleNamespace(scale=lambda jobs: None, scheduler_address=cluster.scheduler_address)
    jobqueue = SimpleNamespace(SLURMCluster=lambda **resources: nullcontext(stand_in))
    monkeypatch.setitem(sys.modules, "dask_jobqueue", jobqueue)
    small = 'seed=0, dataset="shapes", defense="fedavg", rounds=1, participation=0.1'
    script = re.search(r"(?s)```py\n(.*?)```", (ROOT / "docs/cluster.md").read_text())[1]
    monkeypatch.chdir(tmp_path)
    exec(script.replace('seed="0-9"', small), {})
    assert list(Results("results/on-slurm").summary["alpha"]) == [0.1, 0.5, 5]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("experiments/*.toml")), ids=lambda path: path.stem
)
def test_each_study_file_describes_stored_runs(path):
    settings = read_settings(path)
    stored = Results(ROOT / settings.pop("out")).summary
    package = frl_sage if path.stem.startswith("frl") else trust_dqn
    cases, grid = settings.pop("case", [{}]), package.config.Config.grid
    configs = [config for case in cases for config in grid(**settings | case)]
    assert {config.seed for config in configs} == set(stored["seed"])
    assert len(stored) == len({run_id(config.identity()) for config in configs})


@pytest.mark.parametrize(
    ("package", "settings"),
    [(frl_sage, {"hidden": 4}), (trust_dqn, {"dataset": "shapes", "participation": 0.1})],
    ids=["frl_sage", "trust_dqn"],
)
def test_a_format_1_folder_grows_and_keeps_every_cell(tmp_path, package, settings):
    before = Results(SAMPLES / package.__name__)
    folder = shutil.copytree(before.folder, tmp_path / "old")
    package.study.sweep([package.config.Config(seed=9, rounds=1, **settings)], folder)
    after = Results(folder, set(before.summary["run_id"]))
    for table in TABLES:
        old = getattr(before, table)
        kept = getattr(after, table)[old.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(kept, old, check_dtype=False)
    assert len(package.figures.comparison(Results(str(folder)))) == 2


def test_a_format_1_policy_still_balances_the_pole():
    env = gym.make("CartPole-v1")
    act = load_policy(next(SAMPLES.glob("frl_sage/policies/*")), env)
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, _, terminated, _, _ = env.step(act(observation))
        assert not terminated
