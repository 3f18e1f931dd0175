"""The report: one page that holds its data, its scripts and Plotly, so that it opens offline."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from tuner.report.analysis import problems
from tuner.report.analysis.costs import Spending, Unit, spending, unit_of
from tuner.report.analysis.ranking import Group, contests
from tuner.report.analysis.studies import GREY, PALETTE, Study, studies, thinned
from tuner.report.load.folders import Folder, as_typed
from tuner.report.load.results import Result, text_of, varying
from tuner.report.render import tables
from tuner.report.render.commands import commands, confirm_command
from tuner.search.domain import is_number
from tuner.state import SweepState
from tuner.wording import count, hours, value_format

PAGE = Path(__file__).with_name("page")
TOP = 5


def render(folders: Sequence[Folder], groups: Sequence[Group], *, last: bool = False) -> str:
    results = [result for group in groups for result in group.results]
    unit = unit_of(results)
    spent = spending(results, unit) if unit else None
    data = _data(groups, unit, spent)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.loader = jinja2.FileSystemLoader(PAGE)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    states = {record.state for folder in folders for record in folder.snapshot.sweeps.values()}
    summary = f"{count(len(results), 'trial')}: {tables.tally(results)}" if results else "no trials"
    scripts = [(PAGE / name).read_text("utf-8") for name in ("charts.js", "controls.js")]
    return environment.get_template("report.html.j2").render(
        title=", ".join(folder.label for folder in folders),
        summary=summary + (f" · {unit.total(results)} {unit.name}" if unit else ""),
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        is_unfinished=bool(states - {SweepState.FINISHED}),
        notices=[notice for folder in folders for notice in problems.notices(folder, results)],
        winners=[_winner(whole, parts, last) for whole, parts in contests(groups) if whole.ranked],
        comparison=tables.comparison_table(groups) if groups[1:] else None,
        rankings=[_ranking(group, last) for group in groups if group.ranked],
        has_curves=any(study["curves"] for study in data["studies"]),
        has_effects=any(study["axes"] for study in data["studies"]),
        spending=spent and _spending_sentence(spent),
        failures=problems.failures(results),
        data=data,
        style=(PAGE / "report.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *scripts] if results else scripts,
    )


def _winner(whole: Group, parts: list[Group], last: bool) -> dict[str, Any]:
    winner = whole.ranked[0]
    result = winner.result
    keys = whole.keys or [*result.sweep.sweep.choices, *result.sweep.sweep.ranges]
    to_type = commands(result, last=last)
    if whole.ranked[1:] and not winner.estimate and (confirm := confirm_command(result)):
        to_type.append(("Confirm", confirm))
    seeds = count(len(winner.seeds), "seed")
    basis = f"mean of {seeds}" if winner.estimate else f"epoch {result.value_epoch}"
    return {
        "score": value_format(each.value for each in whole.ranked)(winner.score),
        "measure": f"{whole.metric}, {basis}",
        "name": next(part.name for part in parts if result in part.results),
        "params": [(key, text_of(result.get(key))) for key in keys if result.get(key) is not None],
        "certainty": ("Over all groups: " if parts[1:] else "") + tables.certainty(whole),
        "commands": to_type,
    }


def _ranking(group: Group, last: bool) -> dict[str, Any]:
    half = -(-len(group.ranked) // 2)
    top, bottom = group.ranked[:half][:TOP], group.ranked[half:][::-1][:TOP]
    apart = f"; not ranked: {tables.tally(group.apart)}" if group.apart else ""
    return {
        "name": group.name,
        "summary": f"{len(group.ranked):,} ranked by {tables.measure(group, last)}{apart}",
        "best": tables.ranking_table(group, top),
        "worst": tables.ranking_table(group, bottom) if bottom else None,
    }


def _spending_sentence(spent: Spending) -> str:
    sentence = f"{hours(spent.total)} {spent.unit} in all."
    if not spent.saved:
        return f"{sentence} The search stopped no trial early."
    whole = spent.total + spent.saved
    return (
        f"{sentence} Stopping {count(spent.cut_short, 'trial')} early saved about {hours(spent.saved)} more, "
        f"{spent.saved / whole:.0%} of the {hours(whole)} that it would have taken to finish them all."
    )


def _data(groups: Sequence[Group], unit: Unit | None, spent: Spending | None) -> dict[str, Any]:
    results = [result for group in groups for result in group.in_order()]
    number = {result: n for n, result in enumerate(results)}
    keys = varying(results)
    metrics = {group.metric for group in groups}
    return {
        "keys": keys,
        "value_name": metrics.pop() if len(metrics) == 1 else "value",
        "several_groups": len(groups) > 1,
        "unit": unit and unit.name,
        "palette": PALETTE,
        "grey": GREY,
        "trials": [trial for group in groups for trial in _trials(group, keys, unit)],
        "studies": [_study(study, number) for study in studies(groups)],
        "spending": [(use, cost, hours(cost)) for use, cost in spent.uses] if spent else [],
    }


def _trials(group: Group, keys: list[str], unit: Unit | None) -> list[dict[str, Any]]:
    ranks = {standing.result: standing.rank for standing in group.ranked}
    written = value_format(each.value for each in group.results)
    folders = {id(result.folder): result.folder for result in group.results}
    outs = {key: as_typed(folder.path) for key, folder in folders.items()}
    trials = []
    for result in group.in_order():
        values = [result.get(key) for key in keys]
        curve = thinned(result.curve, result.value_epoch)
        trials.append(
            {
                "group": group.name,
                "rank": ranks.get(result),
                "config": result.record.config,
                "command": f"tune show {outs[id(result.folder)]} {shlex.quote(result.record.id)}",
                "state": result.record.state,
                "remark": tables.remark(result),
                "value": result.value,
                "shown": written(result.value),
                "values": [each if each is None or is_number(each) else text_of(each) for each in values],
                "texts": list(map(text_of, values)),
                "epochs": result.record.epochs,
                "cost": unit and unit.spent(result),
                "cost_shown": unit and hours(unit.spent(result)),
                "epoch_cost": unit and unit.per_epoch(result),
                "curve_epochs": [epoch for epoch, _ in curve],
                "curve": [float(f"{value:.6g}") for _, value in curve],
            }
        )
    return trials


def _study(study: Study, number: dict[Result, int]) -> dict[str, Any]:
    written = value_format(each.value for each in study.observed)
    return {
        "name": study.group.name,
        "metric": study.group.metric,
        "goal": study.group.goal,
        "is_log": study.is_log,
        "curves": study.curves,
        "leaders": [(label, number[result]) for label, result in study.leaders],
        "background": [number[result] for result in study.background],
        "observed": [number[result] for result in study.observed],
        "axes": [vars(axis) | {"cells": None} for axis in study.axes],
        "heat_maps": [
            asdict(heat) | {"shown": [["" if v is None else written(v) for v in row] for row in heat.best]}
            for heat in study.heat_maps
        ],
        "models": list(map(asdict, study.models)),
    }
