"""Finding the one trial that the user means."""

from collections.abc import Sequence

from tuner.common.errors import UserError
from tuner.common.wording import listing
from tuner.report.analysis.ranking import Group, contests
from tuner.report.load.results import Result
from tuner.space.names import name_in_path, split_job_name


def winner(groups: Sequence[Group], place: int = 1) -> Result:
    """The trial at this rank, over all groups that can be compared."""
    ranked = [whole for whole, _ in contests(groups) if whole.ranked]
    ranked = [whole for whole in ranked if not whole.is_superseded_in(groups)]
    if not ranked and any(group.ranked and group.results[0].sweep.sweep.search.scales for group in groups):
        raise UserError("the last scale has no ranked trial yet; name one of a smaller scale by its id")
    if not ranked and any(result.is_complete for group in groups for result in group.apart):
        raise UserError("no completed trial meets search.require, so there is no winner; see `tune best`")
    if not ranked:
        raise UserError("no trial has completed, so none is ranked; `tune status` shows how far they are")
    if ranked[1:]:
        winners = [whole.ranked[0].result for whole in ranked]
        key = max(("run", "sweep", "out"), key=lambda key: len({each.get(key) for each in winners}))
        names = listing(each.get(key) for each in winners)
        raise UserError(f"{names} differ in dataset or metric; choose one with --where {key}=NAME")
    if not 1 <= place <= len(ranked[0].ranked):
        raise UserError(f"there is no rank {place}; the ranks go from 1 to {len(ranked[0].ranked)}")
    return ranked[0].ranked[place - 1].result


def find_trial(groups: Sequence[Group], words: str | None) -> Result:
    """By id, rank, config string, job name or path, or a part of one. With none, the best there is."""
    results = [result for group in groups for result in group.in_order()]
    if not results:
        raise UserError("there are no trials yet; `tune status` shows whether the jobs have started")
    if words is None:
        has_winner = any(group.ranked and not group.is_superseded_in(groups) for group in groups)
        return winner(groups) if has_winner else results[0]
    if words.removeprefix("#").isdecimal():
        return winner(groups, int(words.removeprefix("#")))
    run, config, _ = split_job_name(name_in_path(words))
    named = [each for each in results if each.record.config == config and run in (None, each.record.run)]
    found = (
        [each for each in results if each.record.short_id == words]
        or [each for each in named if each.record.id in words]
        or named
        or [each for each in results if set(words.split("+")) <= set(each.record.config.split("+"))]
        or [each for each in results if words in each.record.id]
    )
    if len(found) == 1:
        return found[0]
    if not found:
        raise UserError(
            f"no trial is called `{words}`; give an id, a rank or a config string, or use --where KEY=VALUE"
        )
    examples = "".join(f"\n  {each.record.id}" for each in found[:5])
    raise UserError(
        f"`{words}` fits {len(found):,} trials; give one of them, or add --where KEY=VALUE:{examples}"
    )
