"""The one plotting module. Callers say which columns go where; this module draws."""

import math
import textwrap
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from fedcore.files import replacing

_PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c564b", "#d62728", "#222222",
    "#7b3fbf", "#8a8a8a", "#a6a600", "#003f6b", "#ff7f6e", "#00c2b8", "#7a0045", "#4d6b00",
)  # fmt: skip
_STYLE = [
    "default",
    "seaborn-v0_8-whitegrid",
    {
        "font.family": "DejaVu Sans",
        "grid.color": "0.9",
        "text.parse_math": False,  # A user's "$" stays text.
    },
]
_PANELS_PER_ROW = 4


@dataclass(frozen=True)
class Plotter:
    """Draws tidy tables into `folder`, as PNG and PDF, and returns the paths.

    `labels` gives a column its axis label; one that ends in "(%)" shows a fraction as percent.
    `methods` fixes the order and color of names, so that a method looks the same everywhere.
    Each value of the `panel` column gets axes of its own. A table with no data draws nothing.
    """

    folder: Path
    labels: Mapping[str, str] = field(default_factory=dict)
    methods: Sequence[str] = ()
    formats: Sequence[str] = ("png", "pdf")

    def curves(
        self,
        name: str,
        table: pd.DataFrame,
        *,
        x: str,
        y: str,
        hue: str,
        panel: str | None = None,
        log: str = "",
        title: str = "Mean ± 1 standard deviation over seeds",
    ) -> list[Path]:
        """One line with a band for each value of `hue`. `log` names logarithmic axes: x, y, xy."""
        table = table.dropna(subset=[y])
        colors = self._colors(table[hue])

        def draw(axes: Axes, rows: pd.DataFrame) -> None:
            lines = {name: points.groupby(x)[y] for name, points in rows.groupby(hue, sort=False)}
            means = [values.mean() for values in lines.values()]
            for place, (name, values) in enumerate(lines.items()):
                mean, spread, color = means[place], values.std(), colors[str(name)]
                # A line that later ones cover exactly is drawn wider, so that it still shows.
                width = 1.6 + 2 * min(sum(map(mean.equals, means[place + 1 :])), 2)
                marker = "o" if len(mean) < 12 else ""
                axes.plot(mean, color=color, linewidth=width, marker=marker, markersize=2 + width)
                seen = values.min().min(), values.max().max()
                low, high = (mean - spread).clip(*seen), (mean + spread).clip(*seen)
                alpha = min(0.15, 0.4 / len(lines))
                axes.fill_between(mean.index, low, high, color=color, alpha=alpha, linewidth=0)
            if pd.api.types.is_integer_dtype(rows[x]):
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            for letter in log:
                axes.set(**{f"{letter}scale": "log"})
                getattr(axes, f"{letter}axis").set_major_formatter(StrMethodFormatter("{x:,g}"))
                getattr(axes, f"{letter}axis").set_minor_formatter(NullFormatter())
            if "x" in log and rows[x].nunique() <= 6:
                axes.set_xticks(sorted(rows[x].unique()))
            self._label(axes, x, y)

        return self._figure(name, table, panel, draw, title, colors, hue)

    def dots(
        self,
        name: str,
        table: pd.DataFrame,
        *,
        x: str,
        y: str,
        hue: str | None = None,
        panel: str | None = None,
        title: str = "Mean ± 1 standard deviation; each dot is a seed",
    ) -> list[Path]:
        """One row for each category in `y`: every observation of `x`, and their mean."""
        table = table.dropna(subset=[x]).astype({y: str})
        by_hue = self._colors(table[hue or y])
        colors = {
            category: color
            for name, color in by_hue.items()
            for category in table.loc[table[hue or y] == name, y].unique()
        }

        def draw(axes: Axes, rows: pd.DataFrame) -> None:
            for place, (category, color) in enumerate(colors.items()):
                values = rows.loc[rows[y] == category, x]
                if len(values) > 1:
                    axes.scatter(values, [place + 0.22] * len(values), color=color, alpha=0.4, s=14)
                axes.errorbar(values.mean(), place, xerr=values.std(), color=color, marker="D")
            self._label(axes, x, y)
            axes.set_yticks(range(len(colors)), [textwrap.fill(text, 30) for text in colors])
            axes.set_ylim(len(colors) - 0.4, -0.6)

        return self._figure(
            name, table, panel, draw, title, height=max(3.4, 0.24 * len(colors) + 1)
        )

    def heatmap(
        self, name: str, table: pd.DataFrame, *, x: str, y: str, value: str, panel: str, title: str
    ) -> list[Path]:
        """The mean of `value`, which lies in [0, 1], for each `x` and `y`."""

        def draw(axes: Axes, rows: pd.DataFrame) -> None:
            cells = rows.pivot_table(value, index=y, columns=x)
            image = axes.pcolormesh(
                cells.columns, cells.index, cells, vmin=0, vmax=1, cmap="viridis", rasterized=True
            )
            axes.figure.colorbar(image, ax=axes, label=self.labels.get(value, value))
            axes.grid(False)
            axes.invert_yaxis()
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            self._label(axes, x, y)

        return self._figure(name, table.dropna(subset=[value]), panel, draw, title, share_y=False)

    def _colors(self, column: pd.Series) -> dict[str, str]:
        present = [str(name) for name in column.unique()]
        colors = {
            name: _PALETTE[place % len(_PALETTE)]
            for place, name in enumerate(self.methods)
            if name in present
        }
        for name in present:
            # Other names get a color from their spelling, but never one that is in use.
            free = [color for color in _PALETTE if color not in colors.values()] or list(_PALETTE)
            colors.setdefault(name, free[zlib.crc32(name.encode()) % len(free)])
        return colors

    def _label(self, axes: Axes, x: str, y: str) -> None:
        for axis, column in ((axes.xaxis, x), (axes.yaxis, y)):
            label = self.labels.get(column, column.replace("_", " ").capitalize())
            axis.set_label_text(label)
            if label.endswith("(%)"):
                axis.set_major_formatter(lambda share, _: f"{100 * round(share, 9):g}")

    def _figure(
        self,
        name: str,
        table: pd.DataFrame,
        panel: str | None,
        draw: Callable[[Axes, pd.DataFrame], None],
        title: str,
        legend: Mapping[str, str] | None = None,
        legend_column: str = "",
        share_y: bool = True,
        height: float = 3.4,
    ) -> list[Path]:
        if table.empty:
            return []
        panels = list(table.groupby(panel, sort=False)) if panel else [("", table)]
        columns = min(math.ceil(math.sqrt(len(panels))), _PANELS_PER_ROW)
        if len(panels) == 3:
            columns = 3
        elif len(panels) % 2 == 0 and len(panels) <= 8:  # Neighbors usually differ in one setting.
            columns = 2
        rows = math.ceil(len(panels) / columns)
        with style.context(_STYLE):  # type: ignore[arg-type]
            figure = Figure((4.8 * columns + 2, height * rows + 0.6), layout="constrained")
            for place, (heading, part) in enumerate(panels, 1):
                first = figure.axes[0] if share_y and figure.axes else None
                axes = figure.add_subplot(rows, columns, place, sharey=first)
                draw(axes, part)
                if share_y and (place - 1) % columns:
                    axes.tick_params(labelleft=False)
                    axes.set_ylabel("")
                axes.set_title(textwrap.fill(str(heading), 50))
            figure.supxlabel(title, fontsize="small", color="0.35")
            if legend:
                figure.legend(
                    [Line2D([], [], color=color, linewidth=2.5) for color in legend.values()],
                    [textwrap.fill(text, 28) for text in legend],
                    title=self.labels.get(legend_column, legend_column.capitalize()),
                    loc="outside right center",
                    frameon=False,
                )
            return [self._save(figure, name, suffix) for suffix in self.formats]

    def _save(self, figure: Figure, name: str, suffix: str) -> Path:
        path = self.folder / f"{name}.{suffix}"
        with replacing(path) as scratch:
            undated = {"CreationDate": None} if suffix == "pdf" else None
            figure.savefig(scratch, format=suffix, dpi=120, metadata=undated)
        figure.set_layout_engine("none")  # The next format reuses this layout.
        return path
