"""The figure of a search over scales: the score against each key, and its best value against the scale."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import StrMethodFormatter

from tuner.report.analysis.scales import Marks, Picture, Plot
from tuner.report.analysis.studies import PALETTE
from tuner.report.figures.layout import GREY, PAGE, add_legend, label, labels, new_figure, plain_log_ticks

_LOOKS: dict[str, dict[str, Any]] = {
    "dots": {"ls": "", "marker": "o", "ms": 3.5},
    "rings": {"ls": "", "marker": "o", "ms": 3.5, "mfc": "none", "mew": 0.6},
    "crosses": {"ls": "", "marker": "x", "ms": 3.5, "mew": 0.7},
    "line": {"lw": 1.2},
    "interval": {"lw": 1, "marker": "_", "ms": 6},
    "diamond": {"ls": "", "marker": "D", "ms": 7, "mfc": "none"},
}
_MEANINGS = {
    "rings": "its other values were not the best",
    "crosses": "diverged, or far behind",
    "diamond": "prediction, with its 90% interval",
}


def scales(picture: Picture) -> Figure:
    figure = new_figure(PAGE, 2.3 * len(picture.rows))
    for row, places in zip(picture.rows, figure.subplots(len(picture.rows), 2, squeeze=False), strict=True):
        for plot, place in zip(row, places, strict=False):
            _draw(place, plot)
        for place in places[len(row) :]:
            place.remove()
    kinds = {marks.kind for row in picture.rows for plot in row for marks in plot.marks}
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], color=_colour(scale), marker="o", ms=3.5), name)
        for scale, name in enumerate(picture.scales)
    ]
    entries += [(Line2D([], [], c="black", **_LOOKS[k]), text) for k, text in _MEANINGS.items() if k in kinds]
    add_legend(figure, entries)
    return figure


def _draw(place: Axes, plot: Plot) -> None:
    for marks in plot.marks:
        _mark(place, marks)
    place.set(xscale="log" if plot.x.is_log else "linear", yscale="log" if plot.y.is_log else "linear")
    for axis, described in ((place.xaxis, plot.x), (place.yaxis, plot.y)):
        axis.set_label_text(label(described.title, 30))
        if described.names:
            axis.set_ticks(list(described.names), labels(list(described.names.values())))
            axis.set_gid("names")
        elif described.is_log:
            plain_log_ticks(axis, list(axis.get_view_interval()), StrMethodFormatter("{x:g}"))


def _mark(place: Axes, marks: Marks) -> None:
    across, up = np.transpose(marks.points)
    if marks.kind == "band":
        place.fill(across, up, color=GREY, alpha=0.3, lw=0)
    else:
        place.plot(across, up, color=_colour(marks.scale), **_LOOKS[marks.kind])


def _colour(scale: int | None) -> str:
    return "black" if scale is None else PALETTE[scale % len(PALETTE)]
