"""The report's plots as PNG or PDF files, sized for a paper."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, Formatter, LogLocator, NullFormatter, StrMethodFormatter

from tuner.common.files import replacing
from tuner.common.state import State
from tuner.common.wording import hours, value_format
from tuner.report.analysis.costs import Unit, spending, unit_of
from tuner.report.analysis.effects.space import Axis
from tuner.report.analysis.effects.summary import MAP_BINS, PROFILE_BINS
from tuner.report.analysis.findings import Finding
from tuner.report.analysis.ranking import Group, contests
from tuner.report.analysis.studies import GREY, PALETTE, Study, spans_decades, studies, study_of
from tuner.report.render.importances import cell_text, cell_value, estimate_texts, share_text
from tuner.search.objective import LEVEL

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


def write_figures(
    groups: Sequence[Group], findings: Sequence[Finding], folder: Path, formats: Sequence[str]
) -> list[Path]:
    written = []
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for name, figure in _figures(groups, findings):
            folder.mkdir(parents=True, exist_ok=True)
            for kind in formats:
                written.append(folder / f"{name}.{kind}")
                with replacing(written[-1], durable=False) as file:
                    figure.savefig(file, format=kind)
    return written


def _figures(groups: Sequence[Group], findings: Sequence[Finding]) -> Iterator[tuple[str, Figure]]:
    results = [result for group in groups for result in group.results]
    unit = unit_of(results)
    every = studies(groups)
    every += [
        study_of(part, [part]) for whole, parts in contests(groups) for part in parts if part is not whole
    ]
    for prefix, study in zip(_prefixes([each.group.name for each in every]), every, strict=True):
        if study.leaders:
            yield f"{prefix}curves", _curves(study, unit)
        if study.models:
            yield f"{prefix}models", _models(study)
    for prefix, finding in zip(_prefixes([each.name for each in findings]), findings, strict=True):
        if finding.effects.used:
            yield f"{prefix}hyperparameters", _hyperparameters(finding)
        if finding.effects.used and finding.effects.heat_maps:
            yield f"{prefix}heat-map", _heat_map(finding)
        if any(each.importance is not None for each in finding.effects.importances):
            yield f"{prefix}importance", _importances(finding)
    if unit:
        yield "cost", _bars(spending(results, unit).uses, unit.name)


def _prefixes(names: Sequence[str]) -> list[str]:
    plain = [re.sub(r"[^A-Za-z0-9_.=]+", "-", name)[:80] for name in names]
    return [f"{number}-{name}-" if names[1:] else "" for number, name in enumerate(plain, 1)]


def _wrapped(text: str, width: int = 22) -> str:
    return _literal(textwrap.fill(text, width))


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
        plot.set_xlabel(
            f"{measure.name} of the trial" if measure else _literal(study.group.results[0].progress_name)
        )
    plots[0].locator_params(axis="x", integer=True)
    _metric_axis(plots[0], study)
    handles, labels = plots[0].get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside lower center", ncols=2, fontsize=6.5)
    return figure


def _hyperparameters(finding: Finding) -> Figure:
    axes, objective = finding.effects.axes, finding.effects.objective
    columns = len(axes) if len(axes) <= 4 else 3
    rows = -(-len(axes) // columns)
    figure = _figure(PAGE if columns > 1 else COLUMN, 2.3 * rows + 0.2)
    plots = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    values = [trial.value for trial in finding.trials if trial.is_complete and trial.value is not None]
    is_log = objective.goal == "min" and spans_decades(values)
    for plot, axis in zip(plots, axes, strict=False):
        _profile(plot, finding, axis)
        _scatter(plot, finding, axis)
    for plot in plots[::columns]:
        plot.set(ylabel=_literal(objective.metric), yscale="log" if is_log else "linear")
    for plot in plots[len(axes) :]:
        plot.remove()
    figure.legend(
        *plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=2 * min(columns, 2)
    )
    return figure


def _places(axis: Axis, positions: np.ndarray) -> np.ndarray:
    inside = np.where(np.isfinite(positions), positions, np.nan)
    return inside * len(axis.levels) - 0.5 if axis.levels else np.array([axis.value_at(at) for at in inside])


def _profile(plot: Axes, finding: Finding, axis: Axis) -> None:
    known = [
        (n, each.low, each.value, each.high) for n, each in enumerate(finding.effects.profile(axis)) if each
    ]
    if not known:
        return
    numbers, low, middle, high = np.transpose(known)
    across = _places(axis, (numbers + 0.5) / (len(axis.levels) or PROFILE_BINS))
    label = f"estimated average, {LEVEL:.0%} interval"
    if axis.levels:
        errors = [middle - low, high - middle]
        plot.errorbar(
            across + 0.25, middle, errors, fmt="D", ms=3, mfc="white", color=PALETTE[4], label=label
        )
    else:
        plot.fill_between(across, low, high, color=PALETTE[4], alpha=0.2, lw=0)
        plot.plot(across, middle, "--", color=PALETTE[4], label=label)


def _scatter(plot: Axes, finding: Finding, axis: Axis) -> None:
    across = _places(axis, finding.effects.positions[axis.key])
    if axis.levels:
        across += np.random.default_rng(0).uniform(-0.12, 0.12, len(across))
        plot.set_xticks(range(len(axis.levels)), map(_wrapped, axis.levels), **_slant(axis.levels))
        plot.set_xlim(-0.5, len(axis.levels) - 0.5)
    else:
        plot.set_xscale(axis.scale)
        if axis.scale == "log":
            _plain_log_ticks(plot, [axis.low, axis.high], StrMethodFormatter("{x:g}"))
    values = np.array([each.value for each in finding.trials], dtype=float)
    complete = np.array([each.is_complete for each in finding.trials])
    size = 4 if len(values) < 200 else 2
    if complete.any():
        plot.plot(across[complete], values[complete], "o", ms=size, color=PALETTE[0], label="completed")
    # What an unfinished trial has reached cannot be compared, so it is only marked on the edge.
    edge = 0.02 if finding.effects.objective.goal == "max" else 0.98
    for label, states, mark, colour in (
        ("stopped or paused", (State.STOPPED, State.PAUSED), "|", "grey"),
        ("diverged or failed", (State.DIVERGED, State.FAILED), "x", PALETTE[1]),
    ):
        if len(marked := across[[each.record.state in states for each in finding.trials]]):
            on_edge = plot.get_xaxis_transform()
            plot.plot(
                marked, [edge] * len(marked), mark, ms=size + 1, c=colour, transform=on_edge, label=label
            )
    plot.set_xlabel(_wrapped(axis.key))


def _plain_log_ticks(plot: Axes, values: Sequence[float], formatter: Formatter) -> None:
    """Over less than a few decades, Matplotlib's own labels run into each other."""
    span = max(values) / min(values)
    steps = (1,) if span > 300 else (1, 3) if span > 10 else (1, 2, 5)
    plot.xaxis.set(major_locator=LogLocator(subs=steps), major_formatter=formatter)
    plot.xaxis.set_minor_formatter(NullFormatter())


def _slant(labels: Sequence[str]) -> dict:
    return {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 24 else {}


def _heat_map(finding: Finding) -> Figure:
    heat, objective = finding.effects.heat_maps[0], finding.effects.objective
    across, down = heat.across.labels(MAP_BINS), heat.down.labels(MAP_BINS)
    values = np.array([[cell_value(heat, cell) for cell in row] for row in heat.cells], dtype=float)
    figure = _figure(max(COLUMN, 0.48 * len(across) + 1.6), max(2.4, 0.3 * len(down) + 1.2))
    plot = figure.subplots()
    colours = "viridis" if objective.goal == "max" else "viridis_r"
    image = plot.imshow(values, origin="lower", aspect="auto", cmap=colours)
    written = value_format(values[~np.isnan(values)].tolist())
    for (row, column), value in np.ndenumerate(values):
        is_light = np.isnan(value) or sum(image.cmap(image.norm(value))[:2]) > 1.0
        cell = heat.cells[row][column]
        text = textwrap.fill(cell_text(heat, cell, written), 11)
        if cell.average and cell.measured is None and not np.isnan(value):
            text += f"\n{estimate_texts(cell)[1]}"
        plot.text(column, row, text, ha="center", va="center", size=6, color="black" if is_light else "white")
    plot.set_xticks(range(len(across)), map(_wrapped, across), **_slant(across))
    plot.set_yticks(range(len(down)), map(_wrapped, down))
    plot.set(xlabel=_literal(heat.across.key), ylabel=_literal(heat.down.key))
    plot.set_title(_literal(f"average {objective.metric} (≈ marks an estimate)"), size=8)
    return figure


def _importances(finding: Finding) -> Figure:
    shares = finding.effects.importances
    figure = _figure(COLUMN, 0.6 + 0.26 * len(shares))
    plot = figure.subplots()
    plot.barh(
        range(len(shares)), [100 * (each.importance or 0) for each in shares], color=PALETTE[4], alpha=0.5
    )
    for row, each in enumerate(shares):
        plot.plot([100 * each.low, 100 * each.high], [row, row], "|-", color="black", lw=0.8, ms=4)
        text = "cannot tell" if each.importance is None else share_text(each)
        plot.annotate(text, (100 * each.high, row), (3, 0), textcoords="offset points", va="center", size=7)
    plot.set_yticks(range(len(shares)), [_wrapped(each.key) for each in shares])
    plot.invert_yaxis()
    plot.set(xlim=(0, 100), xlabel=f"share of the variation (%), {LEVEL:.0%} interval")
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
