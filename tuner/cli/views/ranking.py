"""What `tune best` and `tune worst` show."""

from collections.abc import Iterator, Sequence
from typing import Any

from tuner.cli.views.charts import Scale, trial_table
from tuner.cli.views.tables import table
from tuner.cli.views.text import paragraph, stacked
from tuner.common.state import State
from tuner.report.analysis.fronts import Front, check_known, front_of, named, trade_off_of
from tuner.report.analysis.verdicts import verdicts
from tuner.report.load.folders import as_typed
from tuner.report.load.results import Result
from tuner.report.render import tables
from tuner.report.render.certainty import against_other_groups, certainty
from tuner.report.render.commands import confirm_command
from tuner.report.standings.group import Group, Worst
from tuner.report.standings.standing import Standing
from tuner.report.standings.standings import Standings

MOST_APART = 5
DEFAULT_TOP = {1: 10, 2: 5, 3: 5, 4: 5}  # by the number of groups


def ranking_lines(standings: Standings, *, worst: bool, top: int | None, every: bool = False) -> list[str]:
    groups = standings.groups
    if top is None and not every:
        top = DEFAULT_TOP.get(len(groups), 3)
    blocks = []
    for group, scale in zip(groups, _scales(groups), strict=True):
        if worst and group.worst:
            blocks.append(_stopped_early(group, group.worst, scale, top))
            continue
        blocks += [_ranked(group, scale, worst, top), _apart(group, scale, every)]
        if not worst and group.ranked and (second := trade_off_of(group)):
            blocks.append(_front(group, front_of(group, second), scale))
    if (final := standings.final_groups)[1:]:
        comparison = tables.comparison_table(final)
        heading = paragraph("The best of each group, side by side", style="bold")
        said = filter(None, map(against_other_groups, standings.finals))
        below = [line for text in said for line in paragraph(text, indent=2)]
        blocks.append(heading + table(comparison.headers, comparison.rows, indent=2) + below)
    return stacked(blocks)


def ranking_json(
    standings: Standings, *, worst: bool, top: int | None, every: bool
) -> Iterator[dict[str, Any]]:
    """The rows of `tune best --json`. With `every`, the trials that are not ranked follow."""
    for group in standings.groups:
        listed = group.worst.trials[:top] if worst and group.worst else []
        for place, result in enumerate(listed, 1):
            standing = group.standing_of.get(result) or Standing(result, 0.0, [result], group=group.name)
            value = standing.value if standing.rank else result.value
            yield standings.row_json(standing) | {"rank": place, "value": value}
        for standing in () if listed else _shown(group, worst, top):
            row = standings.row_json(standing) | {"rank": tables.place(group, standing, worst)}
            if standing.rank == 1 and (gained := group.gain):
                row |= {"gain": gained.mean, "gain_low": gained.low, "gain_high": gained.high}
            yield row
        given = set(listed)
        for result in group.apart if every else ():
            if result not in given:
                yield {"group": group.name, "rank": None} | standings.trial_json(result)


def _stopped_early(group: Group, worst: Worst, scale: Scale, top: int | None) -> list[str]:
    texts = tables.worst_table(group, worst, top)
    which = f"worst {len(texts.rows):,} of {len(worst.trials):,}"
    title = f"{group.name}: {which}, {tables.worst_basis(group, worst)}"
    lines = paragraph(title, style="bold") + trial_table(texts, scale)
    if failed := [each for each in group.apart if each.record.state == State.FAILED]:
        lines += paragraph(f"Not listed: {tables.tally(failed)}", indent=2, style="yellow")
    return lines


def _fronts(standings: Standings, key: str) -> list[tuple[Group, Front]]:
    """The front of each set of comparable groups, since a front usually runs across models."""
    found = [(each.whole, front_of(each.whole, named(key, each.whole))) for each in standings.contests]
    if found and not any(front.values for _, front in found):
        check_known(found[0][1], found[0][0])
    return found


def front_lines(standings: Standings, key: str) -> list[str]:
    return stacked(
        [_front(group, front, Scale.of(group.results)) for group, front in _fronts(standings, key)]
    )


def front_json(standings: Standings, key: str) -> Iterator[dict[str, Any]]:
    for _, front in _fronts(standings, key):
        for each in front.members:
            second = {"second_metric": front.second.metric, "second_value": front.values[each]}
            yield standings.row_json(each) | second


def _front(group: Group, front: Front, scale: Scale) -> list[str]:
    if not front.members:
        return paragraph(f"{group.name}: no ranked trial has {front.second.metric}", style="bold")
    lines = paragraph(f"{group.name}: the {tables.front_title(group, front)}", style="bold")
    return lines + trial_table(tables.front_table(group, front), scale)


def _shown(group: Group, worst: bool, top: int | None) -> list[Standing]:
    return (group.ranked[::-1] if worst else group.ranked)[:top]


def _scales(groups: Sequence[Group]) -> list[Scale]:
    """The axes for each group's curves: those of the whole sweeps that it draws on, as in `tune status`."""

    def sweep(result: Result) -> tuple[str, str]:
        return result.folder.label, result.record.sweep

    results = [result for group in groups for result in group.results]
    drawn_on = [frozenset(map(sweep, group.results)) for group in groups]
    scales = {names: Scale.of([each for each in results if sweep(each) in names]) for names in set(drawn_on)}
    return [scales[names] for names in drawn_on]


def _ranked(group: Group, scale: Scale, worst: bool, top: int | None) -> list[str]:
    shown = _shown(group, worst, top)
    said = [] if worst else [line for text in verdicts(group) for line in paragraph(text, indent=2)]
    if not shown:
        return paragraph(f"{group.name}: no completed trial to rank", style="bold") + said
    which = f"{'worst' if worst else 'best'} {len(shown):,} of {len(group.ranked):,}"
    lines = paragraph(f"{group.name}: {which} by {tables.measure(group)}", style="bold")
    shown = shown if worst else tables.with_baseline(group, shown)
    texts = tables.ranking_table(group, shown, worst=worst)
    counts = {(len(each.seeds), each.diverged_seeds + each.failed_seeds) for each in shown} - {(0, 0)}
    if (
        not worst
        and "seeds" in texts.headers
        and len(shown[0].seeds) > 1
        and counts == {(len(shown[0].seeds), 0)}
    ):
        texts.remove("seeds")  # the sentence below gives their number, and the curves need the room
    lines += trial_table(texts, scale, has_winner=not worst)
    if not worst and any(standing.estimate or standing.was_repeated for standing in shown):
        lines += paragraph(certainty(group), indent=2)
    return lines + said


def _apart(group: Group, scale: Scale, every: bool) -> list[str]:
    if not group.apart:
        return []
    shown = group.apart
    if not every:
        begun = [result for result in shown if result.record.attempts]
        first_of_each_state = {result.record.state: result for result in reversed(begun)}
        picked = list(dict.fromkeys([*first_of_each_state.values(), *begun]))[:MOST_APART]
        shown = [result for result in begun if result in picked]
    more = "; --all lists them" if len(shown) < len(group.apart) else ""
    lines = paragraph(f"Not ranked: {tables.tally(group.apart)}{more}", indent=2, style="yellow")
    return lines + (trial_table(tables.trials_table(shown, group.trial_keys), scale) if shown else [])


def next_steps(standings: Standings) -> list[str]:
    folders, groups = standings.folders, standings.groups
    if len(folders) != 1 or not groups or len(groups[0].ranked) < 2:
        return []
    group, out = groups[0], as_typed(folders[0].path)
    steps = [f"tune show {out}", f"tune report {out}"]
    if "seed" in group.keys:
        steps.append(f"tune best {out} --merge-seeds")
    elif not group.ranked[0].was_repeated and (confirm := confirm_command(group.ranked[0].result)):
        steps.append(confirm)
    return ["", *paragraph(f"Next: {', '.join(steps)}", hang=6, style="dim")]
