from typing import TYPE_CHECKING, Annotated

from tuner.cli import options
from tuner.cli.views.text import print_json, print_lines
from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.report.load.results import Result


def show(
    out: Annotated[str, options.folder_argument("OUT", "A folder of results.")],
    trial: options.TrialName = None,
    where: options.Where = None,
    last: options.Last = False,
    judge: options.Judge = None,
    metric: options.Metric = None,
    goal: options.Goal = None,
    as_json: options.Json = False,
) -> None:
    """Show one trial: its values, curve, attempts and paths."""
    from tuner.cli.views.trial import full_json, trial_lines
    from tuner.report.analysis.ranking import rank
    from tuner.report.load.folders import open_for_trial
    from tuner.report.load.results import collect

    results = collect(open_for_trial(out, trial), last=last, judge=judge, metric=metric, goal=goal)
    result = choose_trial(results, trial, where)
    group = next(group for group in rank(results) if result in group.results)
    if as_json:
        print_json([full_json(result, group)])
    else:
        print_lines(trial_lines(result, group))


def choose_trial(results: "list[Result]", trial: str | None, where: list[str] | None) -> "Result":
    from tuner.report.analysis.lookup import find_trial
    from tuner.report.analysis.ranking import rank
    from tuner.report.load.filters import select, why_none

    chosen = select(results, where or [])
    if where and results and not chosen:
        raise UserError(why_none(results, where))
    return find_trial(rank(chosen), trial)
