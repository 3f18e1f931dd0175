"""What `tune best` and `tune worst` show."""

from collections.abc import Iterator, Sequence
from typing import Any

from tuner.cli.views.charts import Scale, trial_table
from tuner.cli.views.tables import table
from tuner.cli.views.text import paragraph, stacked
from tuner.common.state import State
from tuner.report.analysis.fronts import Front, check_known, front_of, named, trade_off_of
from tuner.report.analysis.ranking import Group, Standing, contests, trial_json
from tuner.report.analysis.verdicts import gain, verdicts
from tuner.report.analysis.worst import worst_first
from tuner.report.load.folders import Folder, as_typed
from tuner.report.load.results import Result
from tuner.report.render import tables
from tuner.report.render.commands import confirm_command

MOST_APART = 5
DEFAULT_TOP = {1: 10, 2: 5, 3: 5, 4: 5}  # by the number of groups


def ranking_lines(groups: Sequence[Group], *, worst: bool, top: int | None, every: bool = False) -> list[str]:
    if top is None and not every:
        top = DEFAULT_TOP.get(len(groups), 3)
    blocks = []
    for group, scale in zip(groups, _scales(groups), strict=True):
        if worst and (bad := worst_first(group)):
            blocks.append(_stopped_early(group, bad, scale, top))
            continue
        blocks += [_ranked(group, scale, worst, top), _apart(group, scale, every)]
        if not worst and group.ranked and (second := trade_off_of(group)):
            blocks.append(_front(group, front_of(group, second), scale))
    if len(groups) > 1 and len({group.stage for group in groups}) == 1:
        comparison = tables.comparison_table(groups)
        heading = paragraph("The best of each group, side by side", style="bold")
        blocks.append(heading + table(comparison.headers, comparison.rows, indent=2))
    return stacked(blocks)


def ranking_json(
    groups: Sequence[Group], *, worst: bool, top: int | None, every: bool
) -> Iterator[dict[str, Any]]:
    """With `every`, the trials that are not ranked follow, with no rank."""
    for group in groups:
        if worst and (bad := worst_first(group)):
            yield from _worst_json(group, bad[:top], every)
            continue
        for standing in _shown(group, worst, top):
            row = {"group": group.name} | standing.to_json() | {"rank": tables.place(group, standing, worst)}
            if standing.rank == 1 and (gained := gain(group)):
                row |= {"gain": gained.mean, "gain_low": gained.low, "gain_high": gained.high}
            if group.merge_seeds:
                params = standing.result.record.params
                row["params"] = {key: value for key, value in params.items() if key != "seed"}
            yield row
        for result in group.apart if every else ():
            yield {"group": group.name, "rank": None} | trial_json(result)


def _worst_json(group: Group, shown: Sequence[Result], every: bool) -> Iterator[dict[str, Any]]:
    standings = {each.result: each for each in group.ranked}
    for place, result in enumerate(shown, 1):
        standing = standings.get(result) or Standing(result, 0.0)
        yield {"group": group.name} | standing.to_json() | {"rank": place, "value": result.value}
    for result in group.apart if every else ():
        if result not in shown:
            yield {"group": group.name, "rank": None} | trial_json(result)


def _stopped_early(group: Group, bad: Sequence[Result], scale: Scale, top: int | None) -> list[str]:
    shown = bad[:top]
    title = (
        f"{group.name}: worst {len(shown):,} of {len(bad):,}, by how far they came and then by {group.metric}"
    )
    lines = paragraph(title, style="bold") + trial_table(tables.trials_table(shown, group.keys), shown, scale)
    if failed := [each for each in group.apart if each.record.state == State.FAILED]:
        lines += paragraph(f"Not listed: {tables.tally(failed)}", indent=2, style="yellow")
    return lines


def _fronts(groups: Sequence[Group], key: str) -> list[tuple[Group, Front]]:
    """Over all groups that can be compared: a front usually runs across models."""
    found = [(whole, front_of(whole, named(key, whole))) for whole, _ in contests(groups)]
    if found and not any(front.values for _, front in found):
        check_known(found[0][1], found[0][0])
    return found


def front_lines(groups: Sequence[Group], key: str) -> list[str]:
    return stacked([_front(group, front, Scale.of(group.results)) for group, front in _fronts(groups, key)])


def front_json(groups: Sequence[Group], key: str) -> Iterator[dict[str, Any]]:
    for group, front in _fronts(groups, key):
        for each in front.members:
            second = {"second_metric": front.second.metric, "second_value": front.values[each]}
            yield {"group": group.name} | each.to_json() | second


def _front(group: Group, front: Front, scale: Scale) -> list[str]:
    if not front.members:
        return paragraph(f"{group.name}: no ranked trial has {front.second.metric}", style="bold")
    lines = paragraph(f"{group.name}: the {tables.front_title(group, front)}", style="bold")
    return lines + trial_table(
        tables.front_table(group, front), [each.result for each in front.members], scale
    )


def _shown(group: Group, worst: bool, top: int | None) -> list[Standing]:
    return (group.ranked[::-1] if worst else group.ranked)[:top]


def _scales(groups: Sequence[Group]) -> list[Scale]:
    """Each group's is that of the whole sweeps that it draws on, as in `tune status`."""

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
    texts = tables.ranking_table(group, shown, worst=worst)
    counts = {(len(each.seeds), each.diverged_seeds + each.failed_seeds) for each in shown} - {(0, 0)}
    if not worst and len(shown[0].seeds) > 1 and counts == {(len(shown[0].seeds), 0)}:
        texts.remove("seeds")  # the sentence below gives their number, and the curves need the room
    lines += trial_table(texts, [standing.result for standing in shown], scale, has_winner=not worst)
    if not worst and any(standing.estimate or standing.result.repeats for standing in shown):
        lines += paragraph(tables.certainty(group), indent=2)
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
    return lines + (trial_table(tables.trials_table(shown, group.keys), shown, scale) if shown else [])


def next_steps(folders: Sequence[Folder], groups: Sequence[Group]) -> list[str]:
    if len(folders) != 1 or not groups or len(groups[0].ranked) < 2:
        return []
    group, out = groups[0], as_typed(folders[0].path)
    steps = [f"tune show {out}", f"tune report {out}"]
    if "seed" in group.keys:
        steps.append(f"tune best {out} --merge-seeds")
    elif not group.ranked[0].estimate and (confirm := confirm_command(group.ranked[0].result)):
        steps.append(confirm)
    return ["", *paragraph(f"Next: {', '.join(steps)}", hang=6, style="dim")]
