"""The report's plots as PNG or PDF files, sized for a paper."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, Formatter, LogLocator, NullFormatter, StrMethodFormatter

from tuner.files import replacing
from tuner.report.analysis.costs import Unit, spending, unit_of
from tuner.report.analysis.effects import Axis, outcome
from tuner.report.analysis.ranking import Group
from tuner.report.analysis.studies import GREY, PALETTE, Study, studies
from tuner.wording import hours, value_format

COLUMN, PAGE = 3.4, 7.0  # widths in inches, of a two-column paper
_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 300,
}


def write_figures(groups: Sequence[Group], folder: Path, formats: Sequence[str]) -> list[Path]:
    written = []
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for name, figure in _figures(groups):
            folder.mkdir(parents=True, exist_ok=True)
            for kind in formats:
                written.append(folder / f"{name}.{kind}")
                with replacing(written[-1], durable=False) as file:
                    figure.savefig(file, format=kind)
    return written


def _figures(groups: Sequence[Group]) -> Iterator[tuple[str, Figure]]:
    results = [result for group in groups for result in group.results]
    unit = unit_of(results)
    every = studies(groups)
    for number, study in enumerate(every, 1):
        prefix = f"{number}-{re.sub(r'[^A-Za-z0-9_.=]+', '-', study.group.name)[:80]}-" if every[1:] else ""
        if study.leaders:
            yield f"{prefix}curves", _curves(study, unit)
        if study.axes:
            yield f"{prefix}hyperparameters", _hyperparameters(study)
        if study.heat_maps:
            yield f"{prefix}heat-map", _heat_map(study)
        known = [axis for axis in study.axes if axis.importance is not None]
        if shares := [(axis.key, round(100 * (axis.importance or 0), 1)) for axis in known]:
            yield f"{prefix}importance", _bars(shares, "share of the ranking explained (%)")
        if study.models:
            yield f"{prefix}models", _models(study)
    if unit:
        yield "cost", _bars(spending(results, unit).uses, unit.name)


def _literal(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _metric_axis(plot: Axes, study: Study) -> None:
    plot.set(ylabel=_literal(study.group.metric), yscale="log" if study.is_log else "linear")


def _curves(study: Study, unit: Unit | None) -> Figure:
    figure = _figure(PAGE, 3.1)
    plots = figure.subplots(1, 2 if unit else 1, sharey=True, squeeze=False)[0]
    lines = [(result, GREY, 0.5, None) for result in study.background] + [
        (result, colour, 1.4, _literal(label))
        for (label, result), colour in reversed(list(zip(study.leaders, PALETTE, strict=False)))
    ]
    for plot, measure in zip(plots, (None, unit), strict=False):
        for result, colour, width, label in lines:
            epochs, values = np.transpose(result.curve)
            across = epochs * measure.per_epoch(result) if measure else epochs
            plot.plot(across, values, "-" if len(values) > 1 else ".", color=colour, lw=width, label=label)
        plot.set_xlabel(f"{measure.name} of the trial" if measure else "epoch")
    plots[0].locator_params(axis="x", integer=True)
    _metric_axis(plots[0], study)
    handles, labels = plots[0].get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside lower center", ncols=2, fontsize=6.5)
    return figure


def _hyperparameters(study: Study) -> Figure:
    columns = len(study.axes) if len(study.axes) <= 4 else 3
    rows = -(-len(study.axes) // columns)
    figure = _figure(PAGE if columns > 1 else COLUMN, 2.1 * rows + 0.2)
    plots = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for plot, axis in zip(plots, study.axes, strict=False):
        _scatter(plot, study, axis)
    for plot in plots[::columns]:
        _metric_axis(plot, study)
    for plot in plots[len(study.axes) :]:
        plot.remove()
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _scatter(plot: Axes, study: Study, axis: Axis) -> None:
    across = np.array(axis.positions, dtype=float)
    if axis.scale == "category":
        across += np.random.default_rng(0).uniform(-0.12, 0.12, len(across))
        plot.set_xticks(range(len(axis.labels)), map(_literal, axis.labels), **_slant(axis.labels))
        plot.set_xlim(-0.5, len(axis.labels) - 0.5)
    else:
        plot.set_xscale(axis.scale)
        if axis.scale == "log":
            _plain_log_ticks(plot, axis.positions, StrMethodFormatter("{x:g}"))
    values = np.array([outcome(each) for each in study.observed], dtype=float)
    complete = np.array([each.is_complete for each in study.observed])
    diverged = np.isnan(values)
    size = 4 if len(values) < 200 else 2
    if (short := ~complete & ~diverged).any():
        plot.plot(across[short], values[short], "o", ms=size, mfc="none", color=GREY, label="not finished")
    if complete.any():
        plot.plot(across[complete], values[complete], "o", ms=size, color=PALETTE[0], label="completed")
    if diverged.any():
        edge = [0.02 if study.group.goal == "max" else 0.98] * int(diverged.sum())
        on_edge = plot.get_xaxis_transform()
        plot.plot(across[diverged], edge, "x", ms=size, color=PALETTE[1], transform=on_edge, label="diverged")
    plot.set_xlabel(_literal(axis.key))


def _plain_log_ticks(plot: Axes, values: Sequence[float], formatter: Formatter) -> None:
    """Over less than a few decades, Matplotlib's own labels run into each other."""
    span = max(values) / min(values)
    steps = (1,) if span > 300 else (1, 3) if span > 10 else (1, 2, 5)
    plot.xaxis.set(major_locator=LogLocator(subs=steps), major_formatter=formatter)
    plot.xaxis.set_minor_formatter(NullFormatter())


def _slant(labels: Sequence[str]) -> dict:
    return {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 24 else {}


def _heat_map(study: Study) -> Figure:
    heat = study.heat_maps[0]
    across, down = study.axes[:2]
    best = np.array(heat.best, dtype=float)
    figure = _figure(max(COLUMN, 0.42 * len(across.labels) + 1.6), max(2.4, 0.24 * len(down.labels) + 1.2))
    plot = figure.subplots()
    colours = "viridis" if study.group.goal == "max" else "viridis_r"
    norm = "log" if study.is_log else None
    image = plot.imshow(best, origin="lower", aspect="auto", cmap=colours, norm=norm)
    written = value_format(value for row in heat.best for value in row)
    for (row, column), value in np.ndenumerate(best):
        if not np.isnan(value):
            is_light = sum(image.cmap(image.norm(value))[:2]) > 1.0
            ink = "black" if is_light else "white"
            plot.text(column, row, written(value), ha="center", va="center", size=6, color=ink)
    plot.set_xticks(range(len(across.labels)), map(_literal, across.labels), **_slant(across.labels))
    plot.set_yticks(range(len(down.labels)), map(_literal, down.labels))
    plot.set(xlabel=_literal(across.key), ylabel=_literal(down.key))
    plot.set_title(_literal(f"best {study.group.metric}"), size=8)
    return figure


def _bars(bars: Sequence[tuple[str, float]], unit: str) -> Figure:
    figure = _figure(COLUMN, 0.6 + 0.22 * len(bars))
    plot = figure.subplots()
    drawn = plot.barh([_literal(name) for name, _ in bars], [length for _, length in bars], color=PALETTE[0])
    plot.bar_label(drawn, [hours(length) for _, length in bars], padding=2)
    plot.invert_yaxis()
    plot.margins(x=0.15)
    plot.set_xlabel(unit)
    return figure


def _models(study: Study) -> Figure:
    figure = _figure(COLUMN if len(study.models) < 8 else PAGE, 2.6)
    plot = figure.subplots()
    for model in study.models:
        point = (model.parameters, model.value)
        plot.plot(*point, "o", color=PALETTE[0], ms=4)
        plot.annotate(_literal(model.name), point, (0, 4), textcoords="offset points", size=6, ha="center")
    plot.set(xscale="log", xlabel="parameters")
    _plain_log_ticks(plot, [model.parameters for model in study.models], EngFormatter())
    _metric_axis(plot, study)
    plot.margins(0.3, 0.2)
    return figure
