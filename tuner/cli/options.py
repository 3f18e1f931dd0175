"""The arguments and options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from tuner.cli import completion
from tuner.cli.views.text import note

if TYPE_CHECKING:
    from tuner.report.analysis.ranking import Group
    from tuner.report.load.folders import Folder
    from tuner.space.overrides import Override

DEFAULT_PARAMS = Path("models/parameters.json")
NO_FOLDER = "OUT: name a folder of results"


def folder_argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text, autocompletion=completion.run_folders)


def cluster_option(help_text: str) -> Any:
    return typer.Option(metavar="NAME", help=help_text, autocompletion=completion.clusters)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON array of objects and nothing else.")]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model, or an entry's whole name.", autocompletion=completion.entries
    ),
]
SubConf = Annotated[str | None, typer.Argument(metavar="[SUB_CONF]", help="The rest of the entry's name.")]
Params = Annotated[Path, typer.Option("--params", metavar="FILE", help="The file of entries.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key, as in lr_value=0.1,0.2 or search.trials=9. May be repeated.",
    ),
]
Out = Annotated[str, folder_argument("OUT", "A run folder: a path, or a name under runs/.")]
Entry = Annotated[str | None, typer.Option(metavar="NAME", help="Only this sweep, where OUT holds several.")]
GpuHours = Annotated[
    float | None, typer.Option(metavar="HOURS", min=0, help="A new budget for the whole sweep.")
]
NewCode = Annotated[bool, typer.Option("--new-code", help="Freeze the code again, as it is now.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress until the sweep ends, then the best.")]
Outs = Annotated[
    list[str] | None,
    folder_argument(
        "[OUT]...",
        "Folders of results: ours, the classic tuner's or `tune train`'s. Default: all under runs/.",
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
Cluster = Annotated[str | None, cluster_option("A profile from `tune clusters`.")]
Data = Annotated[str | None, typer.Option(metavar="PATH", help="The dataset.")]
Image = Annotated[
    str | None, typer.Option(metavar="PATH", help="A container image, a virtual environment, or `none`.")
]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="The Slurm account to charge.")]
Gpus = Annotated[int | None, typer.Option(metavar="N", min=0, help="GPUs per node for each trial.")]
Nodes = Annotated[int | None, typer.Option(metavar="N", min=1, help="Nodes for each trial.")]
Time = Annotated[str | None, typer.Option(metavar="LIMIT", help="Of each job, as 12:00:00 or 12h.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Per node, as 64G.")]
Parallel = Annotated[int | None, typer.Option(metavar="N", min=1, help="The most workers at once.")]


class JobOptions(NamedTuple):
    """Where a sweep's jobs run, and with what."""

    cluster: Cluster = None
    data: Data = None
    image: Image = None
    account: Account = None
    gpus: Gpus = None
    nodes: Nodes = None
    time: Time = None
    memory: Memory = None
    parallel: Parallel = None

    def resources(self) -> dict[str, Any]:
        """Those that were given."""
        keys = ("gpus", "nodes", "time", "memory", "parallel")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def site(self) -> dict[str, Any]:
        return {"cluster": self.cluster, "data": self.data, "image": self.image, "account": self.account}

    def overrides(self, typed: Sequence[str] | None) -> "list[Override]":
        from tuner.space.overrides import Override

        flags = [Override(f"resources.{key}", value) for key, value in self.resources().items()]
        return [*map(Override.parse, typed or ()), *flags]


class Selection(NamedTuple):
    """How the reporting commands choose, group and measure trials."""

    by: By = None
    where: Where = None
    last: Last = False
    merge_seeds: MergeSeeds = False
    metric: Metric = None
    goal: Goal = None

    def load(self, outs: Sequence[str | os.PathLike[str]] | None) -> "tuple[list[Folder], list[Group]]":
        """Says so, on standard error, when nothing is left."""
        from tuner.report.analysis.ranking import rank
        from tuner.report.load.filters import select, why_none
        from tuner.report.load.opening import nothing_yet, open_folders
        from tuner.report.load.results import collect

        folders = open_folders(outs or [])
        results = collect(folders, last=self.last, metric=self.metric, goal=self.goal)
        chosen = select(results, self.where or [])
        if not folders:
            note(nothing_yet())
        elif not chosen:
            note(why_none(results, self.where) if results and self.where else "There are no trials yet.")
        return folders, rank(chosen, by=self.by or [], merge_seeds=self.merge_seeds)


NO_JOB_OPTIONS = JobOptions()
ALL_TRIALS = Selection()


def spread_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so it is shown a group's fields in place of the group."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if parameter.annotation in (JobOptions, Selection):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field) for field in group._fields))
        command(**values)

    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread
