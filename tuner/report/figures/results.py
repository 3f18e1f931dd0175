"""The figures of what trials reached: learning curves, models by size, a front and the cost."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, StrMethodFormatter

from tuner.common.wording import hours
from tuner.report.analysis.costs import Unit
from tuner.report.analysis.fronts import Front
from tuner.report.analysis.studies import PALETTE, Line, Study, spans_decades
from tuner.report.figures.layout import COLUMN, GREY, PAGE, add_legend, label, new_figure, plain_log_ticks
from tuner.report.standings.group import Group


def metric_axis(plot: Axes, metric: str, *, is_log: bool) -> None:
    plot.set(ylabel=label(metric, 30), yscale="log" if is_log else "linear")
    if is_log:
        plain_log_ticks(plot.yaxis, plot.get_ylim(), StrMethodFormatter("{x:g}"))


def curves(study: Study, unit: Unit | None) -> Figure:
    figure = new_figure(PAGE, 2.8)
    plots = figure.subplots(1, 2 if unit else 1, sharey=True, squeeze=False)[0]
    named = [(line, colour, "-") for line, colour in zip(study.leaders, PALETTE, strict=False)]
    named += [(study.baseline, "black", "--")] if study.baseline else []
    for plot, measure in zip(plots, (None, unit), strict=False):
        for line in study.background:
            _draw(plot, line, measure, GREY, "-", is_named=False)
        drawn = [_draw(plot, line, measure, *look, is_named=True) for line, *look in reversed(named)]
        progress = study.group.results[0].progress_name
        plot.set_xlabel(f"{measure.name} of the trial" if measure else label(progress, 40))
    plots[0].locator_params(axis="x", integer=True)
    metric_axis(plots[0], study.group.metric, is_log=study.is_log)
    if any(line.is_mean for line, *_ in named):
        plots[0].set_title("bands: the lowest to the highest run", size=7, loc="left")
    add_legend(figure, [(handle, line.label) for handle, (line, *_) in zip(drawn[::-1], named, strict=True)])
    return figure


def _draw(plot: Axes, line: Line, unit: Unit | None, colour: str, dashes: str, *, is_named: bool) -> Line2D:
    (places, low), (_, mean), (_, high) = map(np.transpose, line.curves())
    across = places * unit.per_epoch(line.result) if unit else places
    if is_named and line.is_mean:
        plot.fill_between(across, low, high, color=colour, alpha=0.15, lw=0)
    return plot.plot(
        across, mean, dashes if len(mean) > 1 else ".", color=colour, lw=1.4 if is_named else 0.5
    )[0]


def models(study: Study) -> Figure:
    figure = new_figure(COLUMN if len(study.models) < 8 else PAGE, 2.4)
    plot, entries = figure.subplots(), []
    for number, model in enumerate(study.models):
        look = {"color": PALETTE[number % len(PALETTE)], "marker": "osD^vP"[number // len(PALETTE) % 6]}
        entries.append((plot.plot(model.parameters, model.value, ls="", ms=5, **look)[0], model.name))  # type: ignore[arg-type]
    plot.set(xscale="log", xlabel="parameters")
    plot.margins(0.2, 0.2)
    plain_log_ticks(plot.xaxis, plot.get_xlim(), EngFormatter())
    metric_axis(plot, study.group.metric, is_log=study.is_log)
    add_legend(figure, entries)
    return figure


def front(group: Group, found: Front) -> Figure:
    figure = new_figure(COLUMN, 2.4)
    plot, members = figure.subplots(), found.members[::-1]
    beaten = [each for each in found.values if each not in members]
    (others,) = plot.plot(
        [found.values[each] for each in beaten], [each.score for each in beaten], "o", c=GREY, ms=3
    )
    across, up = [found.values[each] for each in members], [each.score for each in members]
    (steps,) = plot.step(across, up, "o-", where="post", color=PALETTE[0], ms=4)
    if spans_decades(list(found.values.values())):
        plot.set_xscale("log")
        plain_log_ticks(plot.xaxis, plot.get_xlim(), StrMethodFormatter("{x:g}"))
    plot.set_xlabel(label(found.second.metric, 40))
    metric_axis(plot, group.metric, is_log=spans_decades([each.score for each in found.values]))
    add_legend(figure, [(steps, "the front"), *[(others, "beaten in both")] * bool(beaten)])
    return figure


def cost(uses: Sequence[tuple[str, float]], unit: Unit) -> Figure:
    figure = new_figure(COLUMN, 0.6 + 0.22 * len(uses))
    plot = figure.subplots()
    drawn = plot.barh([str(name) for name, _ in uses], [length for _, length in uses], color=PALETTE[0])
    plot.bar_label(drawn, [hours(length) for _, length in uses], padding=2)
    plot.invert_yaxis()
    plot.margins(x=0.2)
    plot.set_xlabel(unit.name)
    return figure
