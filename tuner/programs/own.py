"""What a user's command and a user's function have in common."""

import re
from collections.abc import Collection
from dataclasses import asdict, replace
from glob import escape
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.metrics.axis import Axis, Counting
from tuner.metrics.sources.csv import Csv
from tuner.metrics.sources.jsonl import WANDB_LOG, JsonLines
from tuner.metrics.sources.source import FileSource, MetricSource
from tuner.metrics.sources.tensorboard import TensorBoard
from tuner.metrics.sources.text_log import TextLog
from tuner.programs.command.placeholders import check_keys, fill_argument
from tuner.programs.program import Program, Runtime
from tuner.space import grid
from tuner.space.entries.cases import with_objects_whole
from tuner.space.entries.entry import PROGRAM, Entry
from tuner.space.entries.sections import read_section
from tuner.space.names import config_string, run_name
from tuner.space.program import MetricsSpec, ProgramSpec
from tuner.space.schema.keys import Keys
from tuner.space.schema.rules import Count
from tuner.space.schema.validation import validate
from tuner.space.spelling import spell
from tuner.space.sweep import Params, Sweep
from tuner.space.text.document import NOWHERE, Location
from tuner.workspace.trial_files import TrialFiles

# By their keys in `program.metrics`.
FILE_SOURCES: dict[str, type[FileSource]] = {"csv": Csv, "jsonl": JsonLines, "tensorboard": TensorBoard}
FOLDERS = ("output", "checkpoints")


class _Epoch:
    """The one key of a user's that the search itself counts with."""

    kind = int
    is_list = False
    choices = ()
    allowed = "a whole number"

    def parse(self, value: Any) -> int:
        return validate(value, Count, NOWHERE)


class OwnProgram(Program):
    keys = Keys(declared={"epoch": _Epoch()})
    why_not_extended = (
        'if your program can continue to a larger epoch, say so with "search": {"extend": true}'
    )

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self.spec = sweep.program

    def as_entry(self) -> dict[str, Any]:
        section = _changed(asdict(self.spec), asdict(ProgramSpec()))
        return {PROGRAM: section} if section else {}

    def trial_name(self, params: Params) -> tuple[str, str]:
        return run_name(self.sweep.name), config_string(params, self._twins)

    def length(self, params: Params) -> float | None:
        end = self.spec.progress.end
        if isinstance(end, str):
            return params[end[1:-1]]
        return end or (super().length(params) if self._counts_epochs else None)

    @property
    def _counts_epochs(self) -> bool:
        return self.spec.progress.key.rpartition("/")[2] == "epoch"

    def axis(self, params: Params) -> Axis:
        progress = self.spec.progress
        is_certain = progress.end is not None or "epoch" in params
        counting = Counting(progress.counts_from, progress.validates_first, progress.key_follows)
        metric, last_counts = self.sweep.search.metric, progress.repeats == "last"
        return Axis(metric, progress.key, self.length(params), is_certain, counting, last_counts)

    def values(self, params: Params, runtime: Runtime) -> Params:
        return with_objects_whole(params, self.sweep.nested)

    def data(self, params: Params, runtime: Runtime) -> str | None:
        """The data's path for a trial. A key of the program's own that is named `data` is its own affair."""
        return None if "data" in params else runtime.data

    def metric_source(self, params: Params, files: TrialFiles) -> MetricSource:
        if log := self.spec.metrics.log:
            return TextLog(_filled(log, params), files, self.spec.metrics.regex, self.spec.progress.key)
        for kind, source in FILE_SOURCES.items():
            if pattern := getattr(self.spec.metrics, kind):
                return source(_filled(pattern, params), files)
        return JsonLines(WANDB_LOG, files) if self.spec.metrics.wandb else MetricSource()

    def checkpoint_pattern(self, params: Params) -> str | None:
        return _filled(self.spec.checkpoint, params) if self.spec.checkpoint else None

    def output_patterns(self, params: Params) -> list[str]:
        logs = [(source, getattr(self.spec.metrics, kind)) for kind, source in FILE_SOURCES.items()]
        logs.append((TextLog, self.spec.metrics.log))
        patterns = [source.pattern_for(_filled(written, params)) for source, written in logs if written]
        return [*patterns, *filter(None, [self.checkpoint_pattern(params)])]

    def can_extend(self, params: Params) -> bool:
        return self.sweep.search.extend


def with_program_section(sweep: Sweep, entry: Entry, keys: Collection[str]) -> Sweep:
    """The sweep with the entry's checked `program` section. `keys` are those that every trial has."""
    given = read_section(entry, PROGRAM)
    spec = ProgramSpec(**{key: item.value for key, item in given.items() if item.value is not None})
    sweep = replace(sweep, program=spec)
    for key in spec.flags.keys() - {*grid.all_keys(sweep), *sweep.nested, "seed"}:
        fix = did_you_mean(key, grid.all_keys(sweep)) or "; add it to the entry, or remove it here"
        raise given["flags"].location[key].error(f"is not a key of this entry{fix}")
    for key in given.keys() & {"setup", "flags"} if not entry.has("command") else ():
        raise given[key].location.error("is for an entry with a `command`; remove it")
    if "metrics" in given:
        _check_metrics(sweep, given["metrics"].location, keys)
    if isinstance(spec.progress.end, str):
        _check_end(sweep, spec.progress.end[1:-1], given["progress"].location["end"], keys)
    if spec.checkpoint:
        _check_pattern(spec.checkpoint, given["checkpoint"].location, keys)
    if spec.resume and not spec.checkpoint:
        fix = 'add "checkpoint", with the name of what the program saves'
        raise given["resume"].location.error(f"is added only when there is a checkpoint; {fix}")
    for index, argument in enumerate(spec.resume):
        check_keys(argument, given["resume"].location[index], [*keys, *FOLDERS, "data", "checkpoint"])
    return sweep


def _check_metrics(sweep: Sweep, location: Location, keys: Collection[str]) -> None:
    metrics = sweep.program.metrics
    kinds = _changed(asdict(metrics), asdict(MetricsSpec()))
    if log := kinds.pop("log", None):
        _check_pattern(log, location["log"], keys)
        if not metrics.regex:
            raise location["log"].error('says which files "regex" reads; add that, or remove this')
    if len(kinds) > 1:
        raise location.error(f"has {' and '.join(kinds)}; keep the one that holds {sweep.search.metric}")
    for kind in kinds.keys() & FILE_SOURCES.keys():
        _check_pattern(kinds[kind], location[kind], keys)
    if metrics.tensorboard and not find_spec("tensorboard"):
        raise location["tensorboard"].error("needs its library beside tune; run `pip install tensorboard`")
    if not metrics.regex:
        return
    example = f"(?P<{sweep.search.metric}>[\\\\d.]+)"
    for index, pattern in enumerate(metrics.regex):
        if not re.compile(pattern).groupindex:
            raise location["regex"][index].error(f"has no named group; mark each number, as in {example}")
        if "\b" in pattern:
            raise location["regex"][index].error("in JSON, \\b is a backspace; write \\\\b")
    groups = [name for pattern in metrics.regex for name in re.compile(pattern).groupindex]
    if sweep.search.metric not in groups:
        fix = f"name one so, or set search.metric to one of {', '.join(groups)}"
        raise location["regex"].error(f"no group is named {sweep.search.metric}, the search's metric; {fix}")
    key = sweep.program.progress.key
    if key != "epoch" and key not in groups:
        raise location["regex"].error(f"no group is named {key}, which program.progress names; add one")


def _check_end(sweep: Sweep, key: str, location: Location, keys: Collection[str]) -> None:
    if key not in keys:
        raise location.error(
            f"{key} is not a key that every trial has{did_you_mean(key, keys) or '; add it'}"
        )
    lowest = [span.low] if (span := grid.range_of(sweep, key)) else []
    for value in lowest + grid.values_of(sweep, key):
        if type(value) not in (int, float) or value <= 0:
            raise location.error(f"{key} is {spell(value)}, which is no length; give it a number above 0")


def _check_pattern(pattern: str, location: Location, keys: Collection[str]) -> None:
    check_keys(pattern, location, [*keys, *FOLDERS])
    if PurePath(pattern).is_absolute() or pattern.startswith(("~", "$")):
        raise location.error(
            "lies outside the trial, so all trials would share it; have the program write to a relative "
            "path or to {output}, and name that"
        )


def _filled(pattern: str, params: Params) -> str:
    return fill_argument(pattern, params, lambda value: escape(spell(value)))


def _changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changed(value, defaults[key]) if isinstance(value, dict) and defaults[key] else value
        for key, value in values.items()
        if value != defaults[key]
    }
