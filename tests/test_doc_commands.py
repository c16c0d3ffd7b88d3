"""Each page's commands run as written, in order, with options added that make them small."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fedcore.plotting import Plotter
from fedcore.results import Results
from frl_sage import cli as rl_cli
from trust_dqn import cli as image_cli
from trust_dqn.training import belief_fit, curriculum

ROOT = Path(__file__).parents[1]
APPS = {"frl-sage": rl_cli.app, "trust-dqn": image_cli.app}
SMALL = {
    "frl-sage": "--rounds 1 --clients 5 --rollout-steps 4 --hidden 8",
    "trust-dqn": "--dataset shapes --rounds 1 --clients 100 --participation 0.03 "
    "--validation-size 20",
}
COMMAND = re.compile(r"(?m)^(?:\$ )?(?:uv run )?((?:frl-sage|trust-dqn) .*)")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if COMMAND.search(page.read_text())
]


@pytest.fixture(autouse=True)
def small_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(Plotter, "_figure", lambda *args, **kwargs: [])
    monkeypatch.setattr(belief_fit, "_STEPS", 1)
    lesson = {"rounds": 1, "clients": 100, "participation": 0.03, "validation_size": 50}
    monkeypatch.setattr(curriculum, "_SETTINGS", [lesson] * 3)


def call(line):
    tool, command, *arguments = shlex.split(line, comments=True)
    if command == "train":
        arguments += ["--dataset", "shapes", "--jobs", "1"]
    elif command != "plan":
        arguments += [*SMALL[tool].split(), "--jobs", "1"]
        arguments += ["--seeds", "0"] * (command != "run")
    done = CliRunner().invoke(APPS[tool], [command, *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_of_a_page_work(page, request):
    for line in COMMAND.findall(page.read_text()):
        if "--scheduler" in line:
            line += f" --scheduler {request.getfixturevalue('cluster').scheduler_address}"
        printed = call(line)
        written = re.findall(r"(?m)^Wrote (.*)", printed)
        assert written or "proved optimal" in printed
        assert all(Path(path).exists() for path in written)


def test_the_planner_prints_what_its_page_shows():
    text = (ROOT / "docs/planner.md").read_text()
    line, shown = re.search(r"(?s)```console\n\$ uv run (.*?)\n(.*?)```", text).groups()
    assert call(line).split() == shown.split()


def test_the_settings_file_of_the_reference_works():
    text = (ROOT / "docs/reference.md").read_text()
    Path("study.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", text)[1])
    call("frl-sage sweep --config study.toml --strategy none")
    assert Results("results/my-study").summary["attack"].nunique() == 3


def test_the_page_of_options_is_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    import options
    import tables

    text = (ROOT / "docs/options.md").read_text()
    assert [n for n, table in options.TABLES.items() if tables.markdown(table()) not in text] == []
