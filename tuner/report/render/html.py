"""The report: one page that holds its data, its scripts and Plotly, so that it opens offline."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from tuner.common.state import State, SweepState
from tuner.common.wording import count, shortened, value_format
from tuner.report.analysis import problems
from tuner.report.analysis.costs import LOST, Unit, spending, unit_of
from tuner.report.analysis.findings import Finding, findings_in
from tuner.report.analysis.fronts import Front, front_of, trade_off_of
from tuner.report.analysis.scales import pictures
from tuner.report.analysis.studies import studies, study_of
from tuner.report.analysis.verdicts import about_requirements, verdicts
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result, text_of
from tuner.report.render import page_data, tables
from tuner.report.render.certainty import against_other_groups, certainty, why_unconfirmed
from tuner.report.render.commands import commands, confirm_command
from tuner.report.render.front_plot import front_plot
from tuner.report.render.progress import by_sweep, progress_of
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Contest, Standings
from tuner.space import grid
from tuner.space.spelling import unescape

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("elements.js", "charts.js", "effects.js", "scales.js", "filter.js", "trials.js", "page.js")
PARTS = ("summary", "notices", "progress", "winner", "ranking", "cost", "failures")  # blocks of parts.html.j2
TOP = 5
MOST_WINNERS = 4  # more groups than this are compared in a table only
MOST_RUNNING = 20
LONGEST_VALUE = 200  # characters, on the winner's card


def page(view: dict[str, Any]) -> str:
    scripts = [(PAGE / name).read_text("utf-8") for name in SCRIPTS]
    has_plots = view["trials"] or view["scopes"][0]["findings"] or view["scales"] or view["feed"]
    return (
        _environment()
        .get_template("report.html.j2")
        .render(
            view=view,
            style=(PAGE / "report.css").read_text("utf-8"),
            scripts=[get_plotlyjs(), *scripts] if has_plots else scripts,
        )
    )


def update(view: dict[str, Any]) -> str:
    """A script that brings an open page up to date."""
    return f"receive({json.dumps(view, separators=(',', ':'), allow_nan=False)});\n"


def view_of(standings: Standings, findings: Sequence[Finding]) -> dict[str, Any]:
    """All that the page shows: its text as pieces of HTML, and the data of its plots and of its table."""
    unit = unit_of(standings.chosen)
    template = _environment().get_template("parts.html.j2")
    context = template.new_context(_texts(standings, unit))
    table = page_data.TrialsTable(standings, unit)
    return {
        "title": ", ".join(unescape(folder.label) for folder in standings.folders),
        "written": time.time(),
        "written_text": time.strftime("%Y-%m-%d %H:%M %Z"),
        "feed": None,  # the script that a watcher keeps up to date
        "next_within": None,  # seconds, while a watcher is at work
        "parts": {name: "".join(template.blocks[name](context)).strip() for name in PARTS},
        "unit": unit and unit.name,
        "unit_seconds": unit and unit.seconds,
        "scopes": _scopes(standings, findings, table),
        "scales": [asdict(each) for each in pictures(standings.folders)],
        **table.to_json(),
    }


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.loader = jinja2.FileSystemLoader(PAGE)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _scopes(
    standings: Standings, findings: Sequence[Finding], table: page_data.TrialsTable
) -> list[dict[str, Any]]:
    """What the reader can have plotted: everything, or one group."""
    drawn = {frozenset(each.trials): page_data.finding(each) for each in findings}
    whole = [page_data.study(each, table) for each in studies(standings)]
    scopes = [{"name": "all groups", "studies": whole, "findings": list(drawn.values())}]
    alike = {group.name: group for group in standings.by_values_only.groups}
    for group in standings.groups if standings.groups[1:] else []:
        found = findings_in(alike[group.name]) if group.name in alike else []
        shown = [drawn.get(frozenset(each.trials)) or page_data.finding(each) for each in found]
        study = page_data.study(study_of(group, [group]), table)
        scopes.append({"name": group.name, "studies": [study], "findings": shown})
    return scopes


def _texts(standings: Standings, unit: Unit | None) -> dict[str, Any]:
    folders, results, chosen, groups = (
        standings.folders,
        standings.results,
        standings.chosen,
        standings.groups,
    )
    where, everything = standings.options.where, standings.unfiltered
    states = {record.state for folder in folders for record in folder.snapshot.sweeps.values()}
    summary = f"{count(len(chosen), 'trial')}: {tables.tally(chosen)}" if chosen else "no trials"
    left_out = list(set(results) - set(chosen))
    broken = sum(each.record.state in (State.FAILED, State.DIVERGED) for each in left_out)
    sweeps = [(folder, *each) for folder in folders for each in by_sweep(folder, everything.results).items()]
    final = standings.final_groups
    return {
        "summary": summary + (f" · {unit.written(sum(map(unit.spent, chosen)))}" if unit else ""),
        "conditions": " and ".join(where),
        "ignored": " and ".join(each for each in where if each not in standings.by_values_only.options.where),
        "chosen": len(chosen),
        "left_out": tables.tally(left_out),
        "broken_elsewhere": broken,
        "why_empty": "" if chosen else standings.why_empty,
        "is_unfinished": bool(states - {SweepState.FINISHED}),
        "notices": [notice for folder in folders for notice in problems.notices(folder, results)],
        "sweeps": [_sweep(everything, *each) for each in sweeps if not each[0].is_standalone],
        "winners": [each for contest in standings.finals for each in _winners(contest)],
        "no_winner": " ".join(about_requirements(group) for group in final).strip(),
        "comparison": tables.comparison_table(final) if final[1:] else None,
        "rankings": [_ranking(group) for group in groups if group.ranked],
        "cost": unit and _cost(chosen, unit),
        "failures": problems.failures(chosen),
    }


def _sweep(standings: Standings, folder: Folder, name: str, trials: list[Result]) -> dict[str, Any]:
    running = [each for each in trials if each.record.state == State.RUNNING]
    keys = standings.part(name, trials).trial_keys if running else []
    table = tables.trials_table(running[:MOST_RUNNING], keys) if running else None
    more = len(running[MOST_RUNNING:])
    return {"progress": progress_of(standings, folder, name, trials), "running": table, "more": more}


def _winners(contest: Contest) -> list[dict[str, Any]]:
    """The page's winner cards: the best of all, and then the best of each other group."""
    parts = [part for part in contest.parts if part.ranked]
    shown = parts if len(contest.parts) <= MOST_WINNERS else parts[:1]
    return [_winner(part, against_other_groups(contest) if part is parts[0] else "") for part in shown]


def _winner(group: Group, overall: str) -> dict[str, Any]:
    winner = group.ranked[0]
    result = winner.result
    searched = dict.fromkeys([*group.keys, *grid.varying(result.sweep.sweep)])
    keys = [key for key in searched if key not in winner.merged_over and result.get(key) is not None]
    to_type = commands(result)
    if group.ranked[1:] and not winner.estimate and (confirm := confirm_command(result)):
        to_type.append(("Confirm", confirm))
    seeds = count(len(winner.seeds), winner.basis.removeprefix("fresh "))
    basis = f"mean of {seeds}" if winner.estimate else result.value_place.removeprefix("at ")
    return {
        "score": value_format(each.value for each in group.ranked)(winner.score),
        "measure": f"{group.metric}, {basis}",
        "name": group.name,
        "id": result.record.short_id,
        "params": [(key, shortened(text_of(result.get(key)), LONGEST_VALUE)) for key in keys],
        "certainty": certainty(group),
        "verdicts": [*filter(None, [overall]), *verdicts(group)],
        "is_doubtful": bool(why_unconfirmed(group, winner)),
        "commands": to_type,
    }


def _ranking(group: Group) -> dict[str, Any]:
    half = len(group.ranked) if group.worst else -(-len(group.ranked) // 2)
    top, bottom = group.ranked[:half][:TOP], group.ranked[half:][::-1][:TOP]
    apart = f"; not ranked: {tables.tally(group.apart)}" if group.apart else ""
    worst, basis = tables.ranking_table(group, bottom) if bottom else None, ""
    if group.worst:
        # It ends before the first of the best, which are beside it.
        best = {each.result for each in top}
        others = len(list(takewhile(lambda each: each not in best, group.worst.trials)))
        worst = tables.worst_table(group, group.worst, min(TOP, others)) if others else None
        basis = tables.worst_basis(group, group.worst)
    second = trade_off_of(group)
    front = front_of(group, second) if second else None
    return {
        "name": group.name,
        "front": _front(group, front) if front and front.members else None,
        "summary": f"{len(group.ranked):,} ranked by {tables.measure(group)}{apart}",
        "best": tables.ranking_table(group, tables.with_baseline(group, top)),
        "worst": worst,
        "worst_basis": basis,
    }


def _front(group: Group, front: Front) -> dict[str, Any]:
    title = tables.front_title(group, front)
    return {"title": title, "table": tables.front_table(group, front), "plot": front_plot(group, front)}


def _cost(results: Sequence[Result], unit: Unit) -> dict[str, Any]:
    spent = spending(results, unit)
    sentence = f"These trials took {unit.written(spent.total)}."
    if spent.saved:
        whole = spent.total + spent.saved
        sentence += (
            f" Stopping {spent.stopped:,} of them saved about {unit.written(spent.saved)}, "
            f"{spent.saved / whole:.0%} of the {unit.written(whole)} that it would otherwise be."
        )
    if paused := sum(each.record.state == State.PAUSED for each in results):
        sentence += f" Paused trials ({paused:,}) may yet go on, so they have saved nothing so far."
    wasted = (LOST, State.FAILED, State.DIVERGED)
    uses = [(use, unit.written(cost), cost / spent.uses[0][1], use in wasted) for use, cost in spent.uses]
    return {"what": "time" if unit.seconds else unit.name, "sentence": sentence, "uses": uses}
