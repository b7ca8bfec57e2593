# SPDX-License-Identifier: BSD-3-Clause
"""The results as SVG. There is no background, and each colour reads on white and on black."""
import math
from collections.abc import Callable
from pathlib import Path
from statistics import quantiles
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .results import Curve, Results
from .sheet import size_text
from .table import figure

INK = "#7a828c"
OURS = ["#2b83e6", "#17a08c"]
THEIRS = ["#dd7a14", "#c05fc9"]
STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "sluice", "font.size": 9, "axes.titlesize": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"], "legend.frameon": False, "legend.fontsize": 8,
    "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25,
    "lines.markersize": 3.5, "lines.linewidth": 1.6,
    **{key: INK for key in ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color",
                            "ytick.color", "grid.color")},
}


class Plot(NamedTuple):
    x_label: str
    y_label: str
    unit: str  # of y, which is logarithmic if it has one
    x_scale: str
    ticks: dict[float, str]  # with none, x is time and the curves are too dense for markers
    place: Callable[[float], float] = float  # where a value of x goes on its axis


SIZE_TICKS: dict[float, str] = {size: size_text(size) for size in (32, 1 << 10, 32 << 10, 1 << 20)}
PLOTS = {
    "latency": Plot("Percentile", "Round trip", "µs", "log",
                    {p: f"{p:g}" for p in (50, 90, 99, 99.9, 99.99)},
                    place=lambda percentile: 1 / (100 - percentile)),
    "rate": Plot("Message size", "Messages", "/s", "log", SIZE_TICKS),
    "bandwidth": Plot("Message size", "Gb/s", "", "log", SIZE_TICKS),
    "loss": Plot("Frames lost each way", "Round trip, 99th percentile", "µs", "linear",
                 {percent: f"{percent}%" for percent in range(4)}),
    "peers": Plot("Active peers", "Relative time for a message", "", "log",
                  {count: str(count) for count in (1, 10, 100, 1000)}),
    "shared": Plot("Seconds", "Goodput, Mb/s", "", "linear", {}),
}
TIME_COLUMNS = 3


def draw_panel(axes: Any, plot: Plot, curves: list[Curve]) -> None:
    ours, theirs = iter(OURS), iter(THEIRS)
    axes.set(title=curves[0]["panel"], xlabel=plot.x_label, xscale=plot.x_scale,
             yscale="log" if plot.unit else "linear")
    for curve in curves:
        style = ({"color": next(ours), "marker": "o"} if curve["label"].startswith("Sluice") else
                 {"color": next(theirs), "marker": "s", "linestyle": "--"})
        if not plot.ticks:
            style = {"color": style["color"]}
        axes.plot([plot.place(x) for x, _ in curve["points"]], [y for _, y in curve["points"]],
                  label=curve["label"], linewidth=None if plot.ticks else 1, **style)
    if plot.ticks:
        axes.set_xticks([plot.place(x) for x in plot.ticks], plot.ticks.values())
    axes.minorticks_off()
    if plot.unit:
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axes.yaxis.set_major_formatter(lambda y, _: figure(y, plot.unit))
    elif plot.ticks:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    else:
        # What waited behind a lost frame arrives in a spike, which may leave the panel.
        usual = max(quantiles((y for _, y in curve["points"]), n=10)[-1] for curve in curves)
        axes.set_ylim(0, 1.4 * usual)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=2, columnspacing=1)


def draw(results: Results, folder: Path) -> None:
    matplotlib.rcParams.update(STYLE)
    for name, plot in PLOTS.items():
        panels: dict[str, list[Curve]] = {}
        for curve in (c for group in results.values() for c in group["curves"]):
            if curve["plot"] == name:
                panels.setdefault(curve["panel"], []).append(curve)
        if not panels:
            continue
        columns = len(panels) if plot.ticks else min(len(panels), TIME_COLUMNS)
        lines = math.ceil(len(panels) / columns)
        page = Figure(figsize=(2 + 2.6 * columns, 3.4 * lines))
        for place, curves in enumerate(panels.values()):
            axes = page.add_subplot(lines, columns, place + 1)
            draw_panel(axes, plot, curves)
            if place % columns == 0:
                axes.set_ylabel(plot.y_label)
        page.tight_layout()
        page.savefig(folder / f"{name}.svg", transparent=True,
                     metadata={"Date": None, "Creator": None})
