"""`tune best` and `tune worst`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from tuner.cli import options
from tuner.cli.options import flag
from tuner.cli.views.text import print_json, print_lines, stacked


def print_ranking(folders: Sequence[Path], *, worst: bool = False, top: int | None = None) -> None:
    from tuner.cli.views.ranking import ranking_lines

    print_lines(ranking_lines(options.ALL_TRIALS.load(folders)[1], worst=worst, top=top))


def _ranking_command(*, worst: bool) -> Callable[..., None]:
    def command(
        outs: options.Outs = None,
        top: options.Top = None,
        selection: options.Selection = options.ALL_TRIALS,
        every: Annotated[bool, flag("--all", "Every trial, also those not ranked.")] = False,
        as_json: options.Json = False,
    ) -> None:
        from tuner.cli.views.ranking import next_steps, ranking_json, ranking_lines
        from tuner.cli.views.status import note_notices, notice_lines
        from tuner.report.analysis.problems import notices

        folders, groups = selection.load(outs)
        results = [result for group in groups for result in group.results]
        warnings = [notice for folder in folders for notice in notices(folder, results)]
        if as_json:
            print_json(ranking_json(groups, worst=worst, top=top, every=every))
            note_notices(warnings)
            return
        lines = ranking_lines(groups, worst=worst, top=top, last=selection.last, every=every)
        print_lines(stacked([lines, *map(notice_lines, warnings)]))
        if not worst and sys.stdout.isatty():
            print_lines(next_steps(folders, groups))

    command.__doc__ = f"Rank the completed trials, the {'worst' if worst else 'best'} first."
    return command


best = _ranking_command(worst=False)
worst = _ranking_command(worst=True)
