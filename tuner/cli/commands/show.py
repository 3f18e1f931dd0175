from typing import Annotated

from tuner.cli import options
from tuner.cli.views.text import print_json, print_lines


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
    from tuner.report.load.folders import open_for_trial
    from tuner.report.standings.lookup import find_trial

    selection = options.Selection(where=where, last=last, judge=judge, metric=metric, goal=goal)
    standings = selection.standings(open_for_trial(out, trial))
    result = find_trial(standings, trial)
    if where:  # it only picks the trial, whose rank is among all
        standings = standings.unfiltered
        result = next(each for each in standings.results if each.record is result.record)
    if as_json:
        print_json([full_json(result, standings)])
    else:
        print_lines(trial_lines(result, standings))
