import gzip
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from fedcore import store as store_module
from fedcore import sweep as sweep_module
from fedcore.config import RunConfig
from fedcore.errors import InputError, RunError
from fedcore.store import RunResult, Store
from fedcore.sweep import Run, run_sweep


def trainer(trained=None, trouble=lambda seed: None):
    def train(batch, resources):
        (run,) = batch
        trouble(run.config.seed)
        if trained is not None:
            trained.append(run.config.seed)
        score = -run.config.seed / 3 - run.identity["size"]
        rows = pd.DataFrame({"round": [1, 2], "score": [score, None]})
        return [RunResult(rows, rows.assign(client=0), pd.DataFrame({"score": [score]}))]

    return train


def sweep(folder, seeds, train=None, size=1, jobs=1, tool="toy"):
    identity = {"rounds": 2, "kind": "none", "size": size}
    runs = [Run(RunConfig(seed=seed), {"seed": seed, **identity}) for seed in seeds]
    return run_sweep(runs, train or trainer(), Store(folder, tool, ["kind"]), jobs=jobs)


def csv_bytes(folder):
    tables = {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    assert len(tables) == 3
    return tables


def test_only_new_runs_train_and_history_leaves_no_trace(tmp_path):
    trained = []
    for seeds in ([10, 2], [10, 2], [1, 2, 10]):
        sweep(tmp_path / "grown", seeds, trainer(trained))
    sweep(tmp_path / "whole", [1, 2, 10])
    assert trained == [10, 2, 1]
    assert csv_bytes(tmp_path / "grown") == csv_bytes(tmp_path / "whole")


def test_a_changed_setting_keeps_the_old_rows_and_gets_a_column(tmp_path):
    assert sweep(tmp_path, [0]).factors == ["kind"]
    assert sweep(tmp_path, [0], size=2).summary["score"].tolist() == [-2]
    stored = pd.read_csv(tmp_path / "summary.csv")
    assert stored[["size", "score"]].to_numpy().tolist() == [[1, -1], [2, -2]]


@pytest.mark.parametrize("writes_that_succeed", range(1, 7))
def test_a_crash_at_any_write_loses_nothing(tmp_path, monkeypatch, writes_that_succeed):
    sweep(tmp_path / "crashed", [0])
    write, allowed = store_module.write_text, iter(range(writes_that_succeed - 1))

    def write_until_full(path, text):
        if next(allowed, None) is None:
            raise OSError("No space left on device")
        write(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(store_module, "write_text", write_until_full)
        with pytest.raises(OSError, match="No space"):
            sweep(tmp_path / "crashed", [1, 2], size=2)
    trained = []
    sweep(tmp_path / "crashed", [1, 2], trainer(trained), size=2)
    assert trained == [1, 2][writes_that_succeed - 1 :]
    sweep(tmp_path / "whole", [0])
    sweep(tmp_path / "whole", [1, 2], size=2)
    assert csv_bytes(tmp_path / "crashed") == csv_bytes(tmp_path / "whole")


def test_a_failed_run_and_a_dead_worker_do_not_stop_the_others(tmp_path, monkeypatch):
    def trouble(seed):
        if seed == 1:
            raise ValueError("bad luck")
        if seed == 0:
            os._exit(9)

    monkeypatch.setattr(sweep_module, "usable_cores", lambda jobs: 2)
    with pytest.raises(RunError, match=r"(?s)2 of 5 run.*seed 1\): ValueError: bad luck"):
        sweep(tmp_path, range(5), trainer(trouble=trouble))
    assert pd.read_csv(tmp_path / "summary.csv")["seed"].tolist() == [2, 3, 4]


def test_writers_that_share_a_folder_keep_each_others_runs(tmp_path):
    def write(seed):
        store, run = Store(tmp_path, "toy", []), Run(RunConfig(), {"seed": seed, "size": 1})
        store.open()
        store.park({"config": run.identity}, *trainer()([run], None))
        store.publish()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    assert pd.read_csv(tmp_path / "summary.csv")["seed"].tolist() == list(range(12))


def test_a_gzipped_table_stays_whole(tmp_path):
    sweep(tmp_path, [0])
    plain = tmp_path / "rounds.csv"
    (tmp_path / "rounds.csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    assert sweep(tmp_path, [0, 1]).rounds["seed"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.csv", "my,data\n", "isn't ours"),
        ("figures/accuracy.png", "my own", "isn't ours"),
        ("runs.json", "[1]", "isn't ours"),
        ("runs.json", '{"format_version": 99, "tool": "toy", "runs": {}}', "newer format"),
        ("runs.json", '{"format_version": 1, "tool": "other", "runs": {}}', "other results"),
        ("runs.json", '{"format_version": 1, "tool": "toy", "runs": {"r": {}}}', "is gone"),
    ],
)
def test_files_that_we_cannot_extend_are_refused_and_kept(tmp_path, name, text, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, [0])
    assert (tmp_path / name).read_text() == text


def test_other_files_in_the_folder_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    sweep(tmp_path, [0])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_adopted_runs_are_not_trained_again_and_keep_their_bytes(tmp_path):
    sweep(tmp_path / "source", [0, 1])
    source, trained = sweep(tmp_path / "source", [0, 1], size=2), []
    Store(tmp_path / "taker", "toy", ["kind"]).adopt(
        Store(source.folder, "toy", ["kind"]), source.run_ids
    )
    sweep(tmp_path / "taker", [0, 1, 2], trainer(trained), size=2)
    sweep(tmp_path / "whole", [0, 1, 2], size=2)
    assert trained == [2]
    assert csv_bytes(tmp_path / "taker") == csv_bytes(tmp_path / "whole")
