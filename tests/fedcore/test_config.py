import numpy as np
import pandas as pd
import pytest

from fedcore.cli import printable
from fedcore.config import RunConfig, choose, read_settings
from fedcore.errors import InputError
from fedcore.files import csv_text, replacing


class Toy(RunConfig):
    size: int = 1


def test_lists_and_ranges_become_axes():
    grid = Toy.grid(size="1, 2,", seed=[5, "7-8"])
    assert [(c.size, c.seed) for c in grid] == [(1, 5), (1, 7), (1, 8), (2, 5), (2, 7), (2, 8)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sise": 1}, "Did you mean 'size'"),
        ({"size": "big"}, "--size 'big'"),
        ({"size": " "}, "--size is empty"),
        ({"seed": "9-2"}, "range must rise"),
        ({"seed": "0-999999999999"}, "range must rise"),
        ({"seed": "0-999", "size": range(1000)}, "1,000,000 runs"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        Toy.grid(**settings)


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf\r\nSeeds = [1, 2]\r\nEval-Every = 3\r\n")
    assert read_settings(tmp_path / "a.toml") == {"seed": [1, 2], "eval_every": 3}


def test_an_extension_cannot_pass_for_a_built_in():
    with pytest.raises(InputError, match="built-in's name"):
        choose("attack", "noise", {"noise": 1}, {"Noise": 2})


def test_users_text_stays_text():
    table = pd.DataFrame({"name": ["=1+1", "@x", "plain"], "value": [-1.5, 0, 2]})
    assert csv_text(table) == "name,value\n'=1+1,-1.5\n'@x,0\nplain,2\n"
    assert printable("a\x1b[2J\n") == "a\\x1b[2J\n"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_are_written_as_pandas_writes_them(dtype):
    rng = np.random.default_rng(0)
    pool = [*rng.normal(size=50) * 10.0 ** rng.integers(-12, 12, 50), 0, np.nan, np.inf]
    table = pd.DataFrame(rng.choice(pool, (200, 2)), dtype=dtype).assign(empty=np.nan, count=3)
    assert csv_text(table) == table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    assert csv_text(pd.DataFrame({"zero": [-0.0, 0.0]}, dtype=dtype)) == "zero\n0\n0\n"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with replacing(tmp_path / "a") as scratch:
            scratch.write_text("half")
            raise OSError("No space left on device")

    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="No space"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
