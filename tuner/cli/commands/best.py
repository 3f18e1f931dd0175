"""`tune best` and `tune worst`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from tuner.cli import options
from tuner.cli.options import flag, option
from tuner.cli.views.text import note, print_json, print_lines, stacked

Every = Annotated[bool, flag("--all", "Every trial, also those not ranked.")]


def print_ranking(folders: Sequence[Path], *, worst: bool = False, top: int | None = None) -> None:
    from tuner.cli.views.ranking import ranking_lines

    print_lines(ranking_lines(options.ALL_TRIALS.load(folders), worst=worst, top=top))


def best(
    outs: options.Outs = None,
    top: options.Top = None,
    selection: options.Selection = options.ALL_TRIALS,
    every: Every = False,
    pareto: Annotated[
        str | None, option("KEY", "List the front against this number. KEY:min or KEY:max says what is good.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Rank the completed trials, the best first."""
    _rank(outs, top, selection, every=every, as_json=as_json, pareto=pareto)


def worst(
    outs: options.Outs = None,
    top: options.Top = None,
    selection: options.Selection = options.ALL_TRIALS,
    every: Every = False,
    as_json: options.Json = False,
) -> None:
    """List the worst trials first, also those that a search stopped."""
    _rank(outs, top, selection, every=every, as_json=as_json, worst=True)


def _rank(
    outs: Sequence[str] | None,
    top: int | None,
    selection: options.Selection,
    *,
    every: bool,
    as_json: bool,
    worst: bool = False,
    pareto: str | None = None,
) -> None:
    from tuner.cli.views.ranking import front_json, front_lines, next_steps, ranking_json, ranking_lines
    from tuner.cli.views.status import note_notices, notice_lines
    from tuner.report.analysis.problems import notices
    from tuner.report.analysis.verdicts import about_requirements

    standings = selection.load(outs)
    groups = standings.groups
    warnings = [notice for folder in standings.folders for notice in notices(folder, standings.chosen)]
    if as_json:
        print_json(
            list(front_json(standings, pareto))
            if pareto
            else ranking_json(standings, worst=worst, top=top, every=every)
        )
        note_notices(warnings)
        note(*filter(None, (about_requirements(group) for group in groups if not group.ranked)))
        return
    if pareto:
        lines = front_lines(standings, pareto)
    else:
        lines = ranking_lines(standings, worst=worst, top=top, every=every)
    print_lines(stacked([lines, *map(notice_lines, warnings)]))
    if not worst and sys.stdout.isatty():
        print_lines(next_steps(standings))
