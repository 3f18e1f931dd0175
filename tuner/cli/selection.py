"""The arguments with which the reporting commands choose, group and measure trials."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.output import note

if TYPE_CHECKING:
    from tuner.report.analysis.ranking import Group
    from tuner.report.load.folders import Folder

Outs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OUT]...",
        help="Folders of results: ours, the classic tuner's or `tune train`'s. Default: all under runs/.",
        autocompletion=completion.run_folders,
        show_default=False,
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only trials with this value. Also !=, <, <=, >, >= and KEY=A,B."),
]
By = Annotated[list[str] | None, typer.Option(metavar="KEY", help="Group by this key, not by run name.")]
Top = Annotated[int | None, typer.Option(min=1, metavar="N", help="At most this many for each group.")]
Last = Annotated[bool, typer.Option("--last", help="Judge by the last epoch, not the best.")]
MergeSeeds = Annotated[bool, typer.Option("--merge-seeds", help="One row for runs that differ only by seed.")]
Metric = Annotated[str | None, typer.Option(metavar="KEY", help="Judge by another reported number.")]
Goal = Annotated[
    str | None,
    typer.Option(metavar="max|min", help="Default: the sweep's; with --metric, min for a loss or an error."),
]


def load(
    outs: Sequence[str | os.PathLike[str]] | None,
    *,
    where: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    last: bool = False,
    merge_seeds: bool = False,
    metric: str | None = None,
    goal: str | None = None,
) -> "tuple[list[Folder], list[Group]]":
    """Says so, on standard error, when nothing is left."""
    from tuner.report.analysis.ranking import rank
    from tuner.report.load.filters import select, why_none
    from tuner.report.load.opening import nothing_yet, open_folders
    from tuner.report.load.results import collect

    folders = open_folders(outs or [])
    results = collect(folders, last=last, metric=metric, goal=goal)
    chosen = select(results, where or [])
    if not folders:
        note(nothing_yet())
    elif not chosen:
        note(why_none(results, where) if results and where else "There are no trials yet.")
    return folders, rank(chosen, by=by or [], merge_seeds=merge_seeds)
