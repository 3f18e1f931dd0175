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
    from tuner.report.load.folders import Folder
    from tuner.report.standings.standings import Standings
    from tuner.space.entries.overrides import Override

DEFAULT_PARAMS = Path("models/parameters.json")
NO_FOLDER = "OUT: name a folder of results"


def option(metavar: str, help_text: str, *names: str, minimum: int | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, min=minimum)


def flag(name: str, help_text: str, *short: str) -> Any:
    return typer.Option(name, *short, help=help_text)


def argument(metavar: str, help_text: str, offers: Callable[..., list[str]] | None = None) -> Any:
    """Declare a command's argument. `offers` is what the shell completes it from."""
    return typer.Argument(metavar=metavar, help=help_text, autocompletion=offers)


def folder_argument(metavar: str, help_text: str) -> Any:
    return argument(metavar, help_text, completion.run_folders)


def cluster_option(help_text: str) -> Any:
    return typer.Option(metavar="NAME", help=help_text, autocompletion=completion.clusters)


Json = Annotated[bool, flag("--json", "Print one JSON array of objects and nothing else.")]
Model = Annotated[
    str,
    argument("MODEL", "A model, or an entry's whole name.", completion.entries),
]
SubConf = Annotated[str | None, argument("[SUB_CONF]", "The rest of the entry's name.")]
Params = Annotated[Path, option("FILE", "The file of entries.", "--params")]
Overrides = Annotated[
    list[str] | None,
    option(
        "KEY=VALUE", "Override a key, as in lr_value=0.1,0.2 or search.trials=9. May be repeated.", "--set"
    ),
]
Out = Annotated[str, folder_argument("OUT", "A run folder: a path, or a name under runs/.")]
TrialName = Annotated[
    str | None,
    argument("[TRIAL]", "An id, a rank, a config string or job name, or a part of one. Default: the best."),
]
Entry = Annotated[str | None, option("NAME", "Only this sweep, where OUT holds several.")]
GpuHours = Annotated[float | None, option("HOURS", "A new budget for the whole sweep.", minimum=0)]
NewCode = Annotated[bool, flag("--new-code", "Freeze the code again, as it is now.")]
KeepResults = Annotated[
    bool, flag("--keep-results", "The last change of code, command or env does not affect results.")
]
Wait = Annotated[bool, flag("--wait", "Show progress until the sweep ends, then the best.")]
Outs = Annotated[
    list[str] | None,
    folder_argument(
        "[OUT]...",
        "Folders of results: ours, the classic tuner's or `tune train`'s. Default: all under runs/.",
    ),
]
Where = Annotated[
    list[str] | None,
    option("KEY=VALUE", "Only trials with this value. Also !=, <, <=, >, >= and KEY=A,B."),
]
By = Annotated[list[str] | None, option("KEY", "Group by this key, not by run name.")]
Top = Annotated[int | None, option("N", "At most this many for each group.", minimum=1)]
Last = Annotated[bool, flag("--last", "Short for --judge last.")]
Judge = Annotated[
    str | None,
    option("best|last|tail", "Score the best point, the last, or the last third. Default: the sweep's."),
]
MergeSeeds = Annotated[bool, flag("--merge-seeds", "One row for runs that differ only by seed.")]
Metric = Annotated[str | None, option("KEY", "Judge by another reported number.")]
Goal = Annotated[
    str | None,
    option("max|min", "Which way is better. Needed with a --metric whose name does not tell."),
]
Cluster = Annotated[str | None, cluster_option("A profile from `tune clusters`.")]
Data = Annotated[str | None, option("PATH", "The dataset.")]
Image = Annotated[str | None, option("PATH", "A container image, a virtual environment, or `none`.")]
Account = Annotated[str | None, option("NAME", "The Slurm account to charge.")]
Gpus = Annotated[int | None, option("N", "GPUs per node for each trial.", minimum=0)]
Nodes = Annotated[int | None, option("N", "Nodes for each trial.", minimum=1)]
Time = Annotated[str | None, option("LIMIT", "The limit of each job, as 12:00:00 or 12h.")]
Memory = Annotated[str | None, option("SIZE", "Memory per node, as 64G.")]
Parallel = Annotated[int | None, option("N", "The most workers at once.", minimum=1)]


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
        """The options that were given, as keys of `resources`."""
        keys = ("gpus", "nodes", "time", "memory", "parallel")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def site(self) -> dict[str, Any]:
        return {"cluster": self.cluster, "data": self.data, "image": self.image, "account": self.account}

    def overrides(self, typed: Sequence[str] | None) -> "list[Override]":
        from tuner.space.entries.overrides import Override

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
    judge: Judge = None

    def standings(self, folders: "Sequence[Folder]") -> "Standings":
        from tuner.report.standings.standings import Options, Standings

        return Standings(
            folders, Options(**self._replace(by=self.by or [], where=self.where or [])._asdict())
        )

    def load(self, outs: Sequence[str | os.PathLike[str]] | None) -> "Standings":
        """The standings of these folders. It says so on standard error when no trial is left."""
        from tuner.report.load.folders import nothing_yet, open_folders

        standings = self.standings(open_folders(outs or []))
        if not standings.chosen:
            note(standings.why_empty if standings.folders else nothing_yet())
        return standings


NO_JOB_OPTIONS = JobOptions()
ALL_TRIALS = Selection()


def spread_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer, which has no groups of options, sees each group's fields."""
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
