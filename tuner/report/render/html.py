"""The report: one page that holds its data, its scripts and Plotly, so that it opens offline."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from tuner.common.state import State, SweepState
from tuner.common.wording import count, value_format
from tuner.report.analysis import problems
from tuner.report.analysis.costs import LOST, Unit, spending, unit_of
from tuner.report.analysis.findings import Finding, comparable, findings, findings_in
from tuner.report.analysis.fronts import Front, front_of, trade_off_of
from tuner.report.analysis.ranking import Group, contests, rank
from tuner.report.analysis.studies import GREY, PALETTE, studies, study_of
from tuner.report.analysis.verdicts import about_requirements, verdicts
from tuner.report.analysis.worst import worst_first
from tuner.report.load.filters import about_values, select, why_none
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result, text_of
from tuner.report.render import page_data, tables
from tuner.report.render.commands import commands, confirm_command
from tuner.report.render.front_plot import front_plot
from tuner.report.render.progress import by_sweep, progress_of
from tuner.space import grid

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("elements.js", "charts.js", "effects.js", "filter.js", "trials.js", "page.js")
PARTS = ("summary", "notices", "progress", "winner", "ranking", "cost", "failures")  # blocks of parts.html.j2
TOP = 5
MOST_WINNERS = 4  # more groups than this are compared in a table only
MOST_RUNNING = 20


@dataclass(frozen=True)
class Contents:
    """What a report is about."""

    folders: Sequence[Folder]
    results: Sequence[Result]  # all of their trials
    where: Sequence[str] = ()
    by: Sequence[str] = ()
    merge_seeds: bool = False

    @cached_property
    def chosen(self) -> list[Result]:
        return select(self.results, self.where)

    @cached_property
    def groups(self) -> list[Group]:
        return rank(self.chosen, by=self.by, merge_seeds=self.merge_seeds)

    @cached_property
    def comparable(self) -> list[Group]:
        return comparable(self.results, self.where, by=self.by)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(self.comparable)

    @property
    def why_empty(self) -> str:
        return why_none(self.results, self.where) if self.results else "There are no trials yet."


def page(view: dict[str, Any]) -> str:
    scripts = [(PAGE / name).read_text("utf-8") for name in SCRIPTS]
    has_plots = view["trials"] or view["scopes"][0]["findings"] or view["feed"]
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


def view_of(contents: Contents) -> dict[str, Any]:
    """All that the page shows: its text as pieces of HTML, and the data of its plots and of its table."""
    unit = unit_of(contents.chosen)
    template = _environment().get_template("parts.html.j2")
    context = template.new_context(_texts(contents, unit))
    in_order = [result for group in contents.groups for result in group.in_order()]
    return {
        "title": ", ".join(folder.label for folder in contents.folders),
        "written": time.time(),
        "written_text": time.strftime("%Y-%m-%d %H:%M %Z"),
        "feed": None,
        "parts": {name: "".join(template.blocks[name](context)).strip() for name in PARTS},
        "palette": PALETTE,
        "grey": GREY,
        "unit": unit and unit.name,
        "scopes": _scopes(contents, {result: number for number, result in enumerate(in_order)}),
        **page_data.trials(contents.groups, unit),
    }


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.loader = jinja2.FileSystemLoader(PAGE)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _scopes(contents: Contents, number: dict[Result, int]) -> list[dict[str, Any]]:
    """What the reader can have plotted: everything, or one group."""
    drawn = {frozenset(each.trials): page_data.finding(each) for each in contents.findings}
    whole = [page_data.study(each, number) for each in studies(contents.groups)]
    scopes = [{"name": "all groups", "studies": whole, "findings": list(drawn.values())}]
    alike = {group.name: group for group in contents.comparable}
    for group in contents.groups if contents.groups[1:] else []:
        found = findings_in(alike[group.name]) if group.name in alike else []
        shown = [drawn.get(frozenset(each.trials)) or page_data.finding(each) for each in found]
        study = page_data.study(study_of(group, [group]), number)
        scopes.append({"name": group.name, "studies": [study], "findings": shown})
    return scopes


def _texts(contents: Contents, unit: Unit | None) -> dict[str, Any]:
    folders, results, chosen, groups = contents.folders, contents.results, contents.chosen, contents.groups
    states = {record.state for folder in folders for record in folder.snapshot.sweeps.values()}
    summary = f"{count(len(chosen), 'trial')}: {tables.tally(chosen)}" if chosen else "no trials"
    left_out = list(set(results) - set(chosen))
    broken = sum(each.record.state in (State.FAILED, State.DIVERGED) for each in left_out)
    sweeps = [(folder, *each) for folder in folders for each in by_sweep(folder, results).items()]
    final = [group for group in groups if not group.is_superseded_in(groups)]
    return {
        "summary": summary + (f" · {unit.written(sum(map(unit.spent, chosen)))}" if unit else ""),
        "conditions": " and ".join(contents.where),
        "ignored": " and ".join(
            each for each in contents.where if each not in about_values(contents.where, results)
        ),
        "chosen": len(chosen),
        "left_out": tables.tally(left_out),
        "broken_elsewhere": broken,
        "why_empty": "" if chosen else contents.why_empty,
        "is_unfinished": bool(states - {SweepState.FINISHED}),
        "notices": [notice for folder in folders for notice in problems.notices(folder, results)],
        "sweeps": [_sweep(*each) for each in sweeps if not each[0].is_standalone],
        "winners": [each for whole, parts in contests(final) for each in _winners(whole, parts)],
        "no_winner": " ".join(about_requirements(group) for group in final).strip(),
        "comparison": tables.comparison_table(final) if final[1:] else None,
        "rankings": [_ranking(group) for group in groups if group.ranked],
        "cost": unit and _cost(chosen, unit),
        "failures": problems.failures(chosen),
    }


def _sweep(folder: Folder, name: str, trials: list[Result]) -> dict[str, Any]:
    running = [each for each in trials if each.record.state == State.RUNNING]
    table = tables.trials_table(running[:MOST_RUNNING], Group(name, trials).keys) if running else None
    more = len(running[MOST_RUNNING:])
    return {"progress": progress_of(folder, name, trials), "running": table, "more": more}


def _winners(whole: Group, parts: list[Group]) -> list[dict[str, Any]]:
    """The best of all, and then that of each other group."""
    if not whole.ranked:
        return []
    first = whole.ranked[0].result
    home = next(part for part in parts if first in part.results)
    others = [part for part in parts if part is not home and part.ranked and len(parts) <= MOST_WINNERS]
    overall = _winner(whole, home, "Over all groups: " if parts[1:] else "")
    return [overall, *(_winner(part, part, "Within this group: ") for part in others)]


def _winner(among: Group, home: Group, scope: str) -> dict[str, Any]:
    winner = among.ranked[0]
    result = winner.result
    keys = dict.fromkeys([*home.keys, *grid.varying(result.sweep.sweep)])
    to_type = commands(result)
    if among.ranked[1:] and not winner.estimate and (confirm := confirm_command(result)):
        to_type.append(("Confirm", confirm))
    seeds = count(len(winner.seeds), "seed")
    basis = f"mean of {seeds}" if winner.estimate else result.value_place.removeprefix("at ")
    return {
        "score": value_format(each.value for each in among.ranked)(winner.score),
        "measure": f"{among.metric}, {basis}",
        "name": home.name,
        "params": [(key, text_of(result.get(key))) for key in keys if result.get(key) is not None],
        "certainty": scope + tables.certainty(among),
        "verdicts": verdicts(home),
        "is_doubtful": bool(tables.why_unconfirmed(among, winner)),
        "commands": to_type,
    }


def _ranking(group: Group) -> dict[str, Any]:
    half = -(-len(group.ranked) // 2)
    top, bottom = group.ranked[:half][:TOP], group.ranked[half:][::-1][:TOP]
    apart = f"; not ranked: {tables.tally(group.apart)}" if group.apart else ""
    bad, second = worst_first(group), trade_off_of(group)
    worst = tables.ranking_table(group, bottom) if bottom else None
    front = front_of(group, second) if second else None
    return {
        "name": group.name,
        "front": _front(group, front) if front and front.members else None,
        "summary": f"{len(group.ranked):,} ranked by {tables.measure(group)}{apart}",
        "best": tables.ranking_table(group, group.ranked[:TOP] if bad else top),
        "worst": tables.trials_table([each for each in bad if not each.is_complete][:TOP], group.keys)
        if bad
        else worst,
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
