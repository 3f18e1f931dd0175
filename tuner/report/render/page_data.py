"""The numbers behind the page's plots and its table of trials, as JSON."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from tuner.common.state import State
from tuner.common.wording import count, hours, short_names, value_format
from tuner.report.analysis.costs import Unit
from tuner.report.analysis.effects.space import Axis
from tuner.report.analysis.effects.summary import MAP_BINS, PROFILE_BINS, Cell, HeatMap
from tuner.report.analysis.findings import Finding
from tuner.report.analysis.problems import last_words
from tuner.report.analysis.studies import Line, Study, spans_decades, thinned
from tuner.report.load.results import FACTS, Result, progress_heading, text_of, varying
from tuner.report.render import tables
from tuner.report.render.commands import command_for
from tuner.report.render.importances import cell_text, cell_value, estimate_texts, importance_table
from tuner.report.standings.equal_progress import HELD
from tuner.report.standings.group import Group
from tuner.report.standings.standing import Standing
from tuner.report.standings.standings import Standings

MOST_DOTS = 400  # in the plot of a key
LONGEST_LABEL = 72  # characters
Written = Callable[[float | None], str]


class TrialsTable:
    """A row for each trial. The runs of a configuration come beneath a row that has their mean."""

    def __init__(self, standings: Standings, unit: Unit | None) -> None:
        self._standings, self._unit = standings, unit
        # What every trial has alike is written once: the built-in trainer has some sixty settings.
        every = [result.record.params for result in standings.chosen]
        common = dict(every[0]) if every else {}
        for params in every:
            common = {key: value for key, value in common.items() if key in params and params[key] == value}
        self._common = common
        self._rows: dict[Result | Standing, dict[str, Any]] = {}
        for group in standings.groups:
            self._add(group)
        self._numbers = {each: number for number, each in enumerate(self._rows)}

    def number(self, line: Line) -> int:
        """The number of the row that has this curve."""
        return self._numbers[line.standing if line.standing and line.is_mean else line.result]

    def numbers_in(self, group: Group) -> list[int]:
        return [self._numbers[each] for each in (*group.ranked, *group.results) if each in self._numbers]

    def to_json(self) -> dict[str, Any]:
        results = [result for group in self._standings.groups for result in group.in_order()]
        metrics = {result.metric for result in results}
        return {
            "keys": varying(results),
            "common": {key: _value(value) for key, value in self._common.items()},
            "facts": FACTS,
            "progress": progress_heading(results),
            "states": list(State),
            "metric": metrics.pop() if len(metrics) == 1 else None,
            "trials": list(self._rows.values()),
        }

    def _add(self, group: Group) -> None:
        written = value_format(each.value for each in group.results)
        for standing in group.ranked:
            if standing.completed[1:]:
                self._rows[standing] = mean = self._mean(standing, group, written)
                self._rows |= {
                    run: self._trial(run, group, written) | {"under": mean["id"]} for run in standing.runs
                }
            else:
                self._rows[standing.result] = self._trial(standing.result, group, written) | {
                    "rank": standing.rank
                }
        self._rows |= {
            each: self._trial(each, group, written) for each in group.in_order() if each not in self._rows
        }

    def _trial(self, result: Result, group: Group, written: Written) -> dict[str, Any]:
        record, curve, unit = result.record, thinned(result.curve, result.value_epoch), self._unit
        said = [] if record.state == State.COMPLETED else last_words(result)
        return {
            "id": f"{result.folder.label}/{record.id}",
            "group": group.name,
            "metric": result.metric,
            "rank": None,
            "facts": [result.fact(name) for name in FACTS],
            "params": {key: _value(value) for key, value in record.params.items() if key not in self._common},
            "show": command_for("show", result),
            "remark": tables.remark(result),
            "why": "\n".join(said) if said and record.state not in HELD else self._standings.why(result),
            "shown": written(result.value),
            "progress": tables.epochs_text(result),
            "cost": unit and unit.spent(result),
            "cost_shown": unit and hours(unit.spent(result)),
            "epoch_cost": unit and unit.per_epoch(result),
            "curve_epochs": [epoch for epoch, _ in curve],
            "curve": [_short(value) for _, value in curve],
        }

    def _mean(self, standing: Standing, group: Group, written: Written) -> dict[str, Any]:
        row, runs = self._trial(standing.result, group, written), standing.completed
        low, mean, high = map(thinned, standing.curves())
        cost = self._unit and sum(map(self._unit.spent, standing.runs))
        row["facts"][FACTS.index("value")] = standing.value
        return row | {
            "id": f"mean of {row['id']}",
            "rank": standing.rank,
            "params": {key: value for key, value in row["params"].items() if key not in standing.merged_over},
            "remark": f"mean of {len(runs)}" + ", baseline" * standing.is_baseline,
            "why": f"The mean of the {len(runs)} completed runs beneath it, ± their standard deviation.",
            "shown": written(standing.value),
            "spread": written(standing.spread),
            "cost": cost,
            "cost_shown": hours(cost or 0),
            "curve_epochs": [epoch for epoch, _ in mean],
            "curve": [_short(value) for _, value in mean],
            "band": [[_short(value) for _, value in each] for each in (low, high)],
        }


def _value(value: Any) -> list[Any]:
    """A value as the filter compares it, and as the table shows it."""
    is_plain = not isinstance(value, float) or math.isfinite(value)
    return [value if is_plain else text_of(value), text_of(value)]


def _short(value: float) -> float:
    return float(f"{value:.6g}")


def study(study: Study, table: TrialsTable) -> dict[str, Any]:
    return {
        "name": study.group.name,
        "metric": study.group.metric,
        "is_log": study.is_log,
        "progress": study.group.results[0].progress_name,
        "curves": study.curves,
        "members": table.numbers_in(study.group),
        "leaders": [(line.label, table.number(line)) for line in study.leaders],
        "baseline": study.baseline and table.number(study.baseline),
        "background": list(map(table.number, study.background)),
        "models": list(map(asdict, study.models)),
    }


def finding(finding: Finding) -> dict[str, Any]:
    effects = finding.effects
    sample = slice(None, None, -(-len(finding.trials) // MOST_DOTS))
    trials = finding.trials[sample]
    values = [trial.value if trial.is_complete else None for trial in trials]
    axes = [_axis(finding, axis, sample) for axis in effects.axes]
    shown = [value for value in values if value is not None]
    table = importance_table(finding)
    return {
        "name": finding.name,
        "metric": effects.objective.metric,
        "goal": effects.objective.goal,
        "is_log": effects.objective.goal == "min" and spans_decades(shown),
        "basis": finding.basis,
        "headers": table.headers,
        "rows": [
            {"texts": row, **vars(each)} for row, each in zip(table.rows, effects.importances, strict=True)
        ],
        "states": [trial.record.state for trial in trials],
        "sample": f"One trial in {sample.step} is drawn; the estimates use all." if sample.step > 1 else "",
        "values": values,
        "axes": axes,
        "heat_maps": [_heat_map(heat, effects.objective.sign) for heat in effects.heat_maps],
    }


def _axis(finding: Finding, axis: Axis, sample: slice) -> dict[str, Any]:
    """A key's axis in a plot. A level is placed by its number, and a continuous value by itself."""

    def place(position: float) -> float:
        return round(position * len(axis.levels) - 0.5) if axis.levels else axis.value_at(position)

    bins = len(axis.levels) or PROFILE_BINS
    profile = [(n, each) for n, each in enumerate(finding.effects.profile(axis)) if each]
    positions = finding.effects.positions[axis.key][sample].tolist()
    return {
        **asdict(axis),
        "levels": short_names(axis.levels, LONGEST_LABEL),
        "untried": finding.effects.untried_spans(axis),
        "places": [float(f"{place(each):.9g}") if math.isfinite(each) else None for each in positions],
        "profile": [[place((n + 0.5) / bins), *map(_short, vars(each).values())] for n, each in profile],
    }


def _heat_map(heat: HeatMap, sign: int) -> dict[str, Any]:
    values = [value for row in heat.cells for cell in row if (value := cell_value(heat, cell)) is not None]
    written = value_format(cell.best for row in heat.cells for cell in row)
    # Against the whole space's variation, so that a pair that hardly matters looks flat.
    best = max((sign * value for value in values), default=0)
    span = max(heat.span / 2, *(best - sign * value for value in values), 1e-12)

    def shown(cell: Cell) -> dict[str, Any]:
        value = cell_value(heat, cell)
        is_estimate = value is not None and cell.measured is None
        tried = sum(state != State.PENDING for state in cell.states)
        return {
            "text": cell_text(heat, cell, written),
            "shade": None if value is None else round(1 - (best - sign * value) / span, 2),
            "interval": estimate_texts(cell)[1] if is_estimate else "",
            "best": written(cell.best)
            if cell.best is not None and tried > (cell.measured is not None)
            else "",
            "tried": count(tried, "trial") if tried else "not tried" if cell.exists else "",
        }

    return {
        "across": heat.across.key,
        "down": heat.down.key,
        "columns": short_names(heat.across.labels(MAP_BINS), LONGEST_LABEL),
        "rows": short_names(heat.down.labels(MAP_BINS), LONGEST_LABEL),
        "cells": [list(map(shown, row)) for row in heat.cells],
    }
