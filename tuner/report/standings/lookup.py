"""Finding the one trial that the user means."""

from tuner.common.errors import UserError
from tuner.report.load.results import Result
from tuner.report.standings.standings import Standings
from tuner.space.names import name_in_path, split_job_name


def find_trial(standings: Standings, words: str | None) -> Result:
    """The trial with this id, rank, config string, job name or path, or a part of one; else the best."""
    results = [result for group in standings.groups for result in group.in_order()]
    if standings.results and not results:
        raise UserError(standings.why_empty)
    if not results:
        raise UserError("there are no trials yet; `tune status` shows whether the jobs have started")
    if words is None:
        return standings.winner() if any(each.whole.ranked for each in standings.finals) else results[0]
    if words.removeprefix("#").isdecimal():
        return standings.winner(int(words.removeprefix("#")))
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
