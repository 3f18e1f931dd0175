"""The figures of what mattered: a plot for each key, heat maps and importances."""

import textwrap

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from tuner.common.state import State
from tuner.common.wording import value_format
from tuner.report.analysis.effects.screening import MOST_KEYS
from tuner.report.analysis.effects.space import Axis
from tuner.report.analysis.effects.summary import MAP_BINS, PROFILE_BINS, HeatMap
from tuner.report.analysis.findings import Finding
from tuner.report.analysis.studies import PALETTE, spans_decades
from tuner.report.figures.layout import (
    COLUMN,
    GREY,
    PAGE,
    add_legend,
    label,
    labels,
    new_figure,
    plain_log_ticks,
)
from tuner.report.figures.results import metric_axis
from tuner.report.render.importances import cell_text, cell_value, estimate_texts, share_text
from tuner.search.objective import LEVEL

_MOST_WRITTEN_IN = 10  # columns of a heat map; more leave no room for their numbers


def hyperparameters(finding: Finding) -> Figure:
    axes, objective = finding.effects.axes, finding.effects.objective
    columns = 2 if len(axes) == 4 else min(len(axes), 3)
    rows = -(-len(axes) // columns)
    figure = new_figure(PAGE if columns > 1 else COLUMN, 2.1 * rows)
    plots = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    values = [trial.value for trial in finding.trials if trial.is_complete and trial.value is not None]
    entries: dict[str, Artist] = {}
    for plot, axis in zip(plots, axes, strict=False):
        _profile(plot, finding, axis)
        _scatter(plot, finding, axis)
        for low, high in finding.effects.untried_spans(axis):
            plot.axvspan(low, high, facecolor="none", edgecolor=GREY, hatch="///", lw=0, label="untried")
        handles, names = plot.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    for plot in plots[::columns]:
        metric_axis(plot, objective.metric, is_log=objective.goal == "min" and spans_decades(values))
    for plot in plots[len(axes) :]:
        plot.remove()
    if entries:
        add_legend(figure, [(handle, name) for name, handle in entries.items()])
    return figure


def _name_ticks(axis: PlotAxis, names: list[str], width: int = 22) -> None:
    axis.set_ticks(range(len(names)), labels(names, width))
    axis.set_gid("names")


def _places(axis: Axis, positions: np.ndarray) -> np.ndarray:
    inside = np.where(np.isfinite(positions), positions, np.nan)
    return inside * len(axis.levels) - 0.5 if axis.levels else np.array([axis.value_at(at) for at in inside])


def _profile(plot: Axes, finding: Finding, axis: Axis) -> None:
    profile = finding.effects.profile(axis)
    if not any(profile):
        return
    # NaN breaks the line where nothing was tried.
    low, middle, high = np.transpose([[e.low, e.value, e.high] if e else [np.nan] * 3 for e in profile])
    across = _places(axis, (np.arange(len(profile)) + 0.5) / (len(axis.levels) or PROFILE_BINS))
    name = f"estimated average, {LEVEL:.0%} interval"
    if axis.levels:
        errors = [middle - low, high - middle]
        plot.errorbar(across + 0.25, middle, errors, fmt="D", ms=3, mfc="white", color=PALETTE[4], label=name)
    else:
        plot.fill_between(across, low, high, color=PALETTE[4], alpha=0.2, lw=0)
        plot.plot(across, middle, "--", color=PALETTE[4], label=name)


def _scatter(plot: Axes, finding: Finding, axis: Axis) -> None:
    across = _places(axis, finding.effects.positions[axis.key])
    if axis.levels:
        across += np.random.default_rng(0).uniform(-0.12, 0.12, len(across))
        _name_ticks(plot.xaxis, list(axis.levels))
        plot.set_xlim(-0.5, len(axis.levels) - 0.5)
    else:
        plot.set_xscale(axis.scale)
        if axis.scale == "log":
            plain_log_ticks(plot.xaxis, [axis.low, axis.high], StrMethodFormatter("{x:g}"))
    values = np.array([each.value for each in finding.trials], dtype=float)
    complete = np.array([each.is_complete for each in finding.trials])
    size = 4 if len(values) < 200 else 2
    if complete.any():
        plot.plot(across[complete], values[complete], "o", ms=size, color=PALETTE[0], label="completed")
    # What an unfinished trial has reached cannot be compared, so it is only marked on the edge.
    edge = 0.02 if finding.effects.objective.goal == "max" else 0.98
    for name, states, mark, colour in (
        ("stopped or paused", (State.STOPPED, State.PAUSED), "|", "grey"),
        ("diverged or failed", (State.DIVERGED, State.FAILED), "x", PALETTE[1]),
    ):
        if len(marked := across[[each.record.state in states for each in finding.trials]]):
            on_edge = plot.get_xaxis_transform()
            plot.plot(
                marked, [edge] * len(marked), mark, ms=size + 1, c=colour, transform=on_edge, label=name
            )
    plot.set_xlabel(label(axis.key, 26))


def heat_map(finding: Finding, heat: HeatMap) -> Figure:
    objective, cells = finding.effects.objective, heat.cells
    across, down = heat.across, heat.down
    if len(cells[0]) > max(len(cells), MAP_BINS):  # a paper has more room downwards
        across, down, cells = down, across, [list(column) for column in zip(*cells, strict=True)]
    columns, rows = across.labels(MAP_BINS), down.labels(MAP_BINS)
    values = np.array([[cell_value(heat, cell) for cell in row] for row in cells], dtype=float)
    is_narrow = 0.46 * len(columns) + 0.07 * min(max(map(len, rows)), 22) + 0.5 <= COLUMN
    figure = new_figure(COLUMN if is_narrow else PAGE, max(2.2, 0.32 * len(rows) + 1.1))
    plot = figure.subplots()
    colours = "viridis" if objective.goal == "max" else "viridis_r"
    image = plot.imshow(values, origin="lower", aspect="auto", cmap=colours)
    written = value_format(values[~np.isnan(values)].tolist())
    if len(columns) > _MOST_WRITTEN_IN:
        figure.colorbar(image)
    for (row, column), value in np.ndenumerate(values) if len(columns) <= _MOST_WRITTEN_IN else ():
        is_light = np.isnan(value) or sum(image.cmap(image.norm(value))[:2]) > 1.0
        cell = cells[row][column]
        text = textwrap.fill(cell_text(heat, cell, written), 11)
        if cell.average and cell.measured is None and not np.isnan(value):
            text += f"\n{estimate_texts(cell)[1]}"
        plot.text(column, row, text, ha="center", va="center", size=6, color="black" if is_light else "white")
    _name_ticks(plot.xaxis, columns, 22 if across.levels else 10)
    _name_ticks(plot.yaxis, rows)
    plot.set(xlabel=label(across.key, 30), ylabel=label(down.key, 22))
    figure.suptitle(
        label(f"average {objective.metric}", 44) + "\n≈ an estimate, ± its interval, ? cannot tell", size=8
    )
    return figure


def importances(finding: Finding) -> Figure:
    shares = finding.effects.importances[:MOST_KEYS]
    figure = new_figure(COLUMN, 0.6 + 0.28 * len(shares))
    plot = figure.subplots()
    plot.barh(
        range(len(shares)), [100 * (each.importance or 0) for each in shares], color=PALETTE[4], alpha=0.5
    )
    for row, each in enumerate(shares):
        plot.plot([100 * each.low, 100 * each.high], [row, row], "|-", color="black", lw=0.8, ms=4)
        text = "cannot tell" if each.importance is None else share_text(each)
        plot.annotate(text, (100 * each.high, row), (3, 0), textcoords="offset points", va="center", size=7)
    _name_ticks(plot.yaxis, [each.key for each in shares])
    plot.invert_yaxis()
    plot.set_xlim(0, 100)
    figure.supxlabel(f"share of the variation (%), {LEVEL:.0%} interval", size=8)
    return figure
