"""`tune best`, `tune worst` and `tune show`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.output import JsonFlag, note, print_json
from tuner.cli.selection import By, Goal, Last, MergeSeeds, Metric, Outs, Top, Where, load

if TYPE_CHECKING:
    from tuner.report.analysis.ranking import Group
    from tuner.report.load.folders import Folder


def register(app: typer.Typer) -> None:
    app.command("best", help="Rank the completed trials, the best first.")(_ranking_command(worst=False))
    app.command("worst", help="Rank the completed trials, the worst first.")(_ranking_command(worst=True))
    app.command()(show)


def print_ranking(folders: Sequence[Path], *, worst: bool = False, top: int | None = None) -> None:
    from tuner.cli.ranking_view import ranking_lines
    from tuner.cli.tables import print_lines

    print_lines(ranking_lines(load(folders)[1], worst=worst, top=top))


def _ranking_command(*, worst: bool) -> Callable[..., None]:
    def command(
        outs: Outs = None,
        top: Top = None,
        by: By = None,
        where: Where = None,
        last: Last = False,
        merge_seeds: MergeSeeds = False,
        metric: Metric = None,
        goal: Goal = None,
        every: Annotated[bool, typer.Option("--all", help="Every trial, also those not ranked.")] = False,
        as_json: JsonFlag = False,
    ) -> None:
        from tuner.cli.drawing import notice_lines, stacked
        from tuner.cli.ranking_view import ranking_json, ranking_lines
        from tuner.cli.tables import print_lines
        from tuner.report.analysis.problems import notices

        folders, groups = load(
            outs, where=where, by=by, last=last, merge_seeds=merge_seeds, metric=metric, goal=goal
        )
        results = [result for group in groups for result in group.results]
        warnings = [notice for folder in folders for notice in notices(folder, results)]
        if as_json:
            print_json(ranking_json(groups, worst=worst, top=top, every=every))
            for warning in warnings:
                note(f"{warning.text} {warning.command}".strip())
            return
        lines = ranking_lines(groups, worst=worst, top=top, last=last, every=every)
        print_lines(stacked([lines, *map(notice_lines, warnings)]))
        if not worst and sys.stdout.isatty():
            print_lines(_next_steps(folders, groups))

    return command


def _next_steps(folders: "list[Folder]", groups: "list[Group]") -> list[str]:
    from tuner.cli.tables import paragraph
    from tuner.report.load.opening import as_typed
    from tuner.report.render.commands import confirm_command

    if len(folders) != 1 or not groups or not groups[0].ranked[1:]:
        return []
    group, out = groups[0], as_typed(folders[0].path)
    steps = [f"tune show {out}", f"tune report {out}"]
    if "seed" in group.keys:
        steps.append(f"tune best {out} --merge-seeds")
    elif not group.ranked[0].estimate and (confirm := confirm_command(group.ranked[0].result)):
        steps.append(confirm)
    return ["", *paragraph(f"Next: {', '.join(steps)}", hang=6, style="dim")]


def show(
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="A folder of results.", autocompletion=completion.run_folders)
    ],
    trial: Annotated[
        str | None,
        typer.Argument(
            metavar="[TRIAL]",
            help="A rank, a config string or job name, or a part of one. Default: the best.",
        ),
    ] = None,
    where: Where = None,
    last: Last = False,
    metric: Metric = None,
    goal: Goal = None,
    as_json: JsonFlag = False,
) -> None:
    """Show one trial: its values, curve, attempts and paths."""
    from tuner.cli.tables import print_lines
    from tuner.cli.trial_view import full_json, trial_lines
    from tuner.errors import UserError
    from tuner.report.analysis.lookup import find_trial
    from tuner.report.analysis.ranking import rank
    from tuner.report.load.filters import select, why_none
    from tuner.report.load.opening import open_folders
    from tuner.report.load.results import collect

    results = collect(open_folders([out]), last=last, metric=metric, goal=goal)
    chosen = select(results, where or [])
    if where and results and not chosen:
        raise UserError(why_none(results, where))
    result = find_trial(rank(chosen), trial)
    group = next(group for group in rank(results) if result in group.results)
    if as_json:
        print_json([full_json(result, group, last=last)])
    else:
        print_lines(trial_lines(result, group, last=last))
