import pandas as pd
import pytest

from fedcore.plotting import Plotter
from fedcore.report import summarize


@pytest.fixture
def drawn(monkeypatch):
    figures = []
    monkeypatch.setattr(Plotter, "_save", lambda self, figure, *name: figures.append(figure))
    return figures


def runs(*methods):
    rows = [(m, seed, x, seed + x) for m in methods for seed in (0, 2) for x in (1, 2)]
    return pd.DataFrame(rows, columns=["method", "seed", "x", "y"])


def test_a_line_is_the_mean_over_seeds_and_keeps_its_color(tmp_path, drawn):
    plot = Plotter(tmp_path, methods=("a", "b"), formats=("png",))
    plot.curves("both", runs("a", "b"), x="x", y="y", hue="method")
    plot.curves("one", runs("b"), x="x", y="y", hue="method")
    plot.dots("dots", runs("b"), x="y", y="method")
    (a, b), (alone,), dots = (figure.axes[0].lines for figure in drawn)
    assert a.get_color() != b.get_color() == alone.get_color() == dots[0].get_color()
    assert alone.get_ydata().tolist() == [2, 3]


def test_a_name_that_looks_like_a_formula_is_drawn_as_text(tmp_path):
    paths = Plotter(tmp_path).curves("a", runs(r"$\oops{$"), x="x", y="y", hue="method")
    assert [path.read_bytes()[1:4] for path in paths] == [b"PNG", b"PDF"]


def test_the_table_pairs_seeds_and_marks_what_cannot_be_told_apart():
    scores = {
        "base": [0, 100, 200, 300, 400],
        "better": [1, 102, 203, 301, 403],
        "same": [1, 99, 202, 298, 400],
    }
    rows = [("", name, seed, y) for name, ys in scores.items() for seed, y in enumerate(ys)]
    summary = pd.DataFrame(rows[::-1], columns=["condition", "method", "seed", "y"])
    table = summarize(summary, {"y": ".0f"}, "y", "base").set_index("method")
    assert table.loc["better", ["y less base", "P(higher)"]].tolist() == ["+2 [+1, +3]", "1.00"]
    assert table.loc["same", "y less base"].endswith("~")
