"""Trials of one or more folders, each with the value that it is judged by."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tuner.classic.fields import EXTRA_FIELDS
from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import read_json
from tuner.common.state import State
from tuner.common.wording import shortened
from tuner.metrics.goal import goal_of
from tuner.metrics.records import Curve, curve_of, last_numbers
from tuner.programs.kinds import program_of
from tuner.programs.program import Program
from tuner.report.load.folders import Folder
from tuner.search.baseline import is_baseline
from tuner.search.objective import Objective
from tuner.search.requirements import unmet
from tuner.space.spelling import spell
from tuner.space.stages import in_words, stage_values
from tuner.space.sweep import JUDGES, Params
from tuner.store.records import SweepRecord, TrialRecord
from tuner.store.trials.trial import Trial

# What --where and --by accept beside the hyperparameters.
FACTS = ("out", "run", "sweep", "config", "state", "cause", "epochs", "attempts", "gpu_hours", "value", "id")
_MOST_KEYS = 12  # in a short description
_ANY_DATA = re.compile(r"(?i)(data(set)?s?|images|imgs|raw|processed|pack(ed)?|archive)(\.zip)?")
# The names that these datasets' folders usually have, without case and punctuation.
_USUAL_NAMES = {
    "Digits": ("digits",),
    "CIFAR10": ("cifar10", "cifar10python", "cifar10batchespy"),
    "ImageNet": ("imagenet", "imagenet1k", "ilsvrc2012"),
}


@dataclass(slots=True, eq=False)
class Result:
    folder: Folder
    record: TrialRecord
    trial: Trial  # its files
    objective: Objective
    curve: Curve
    value: float | None = None  # what the objective makes of its curve
    value_epoch: float | None = None
    repeats: list["Result"] = field(default_factory=list)  # its confirmations, on fresh seeds

    @property
    def metric(self) -> str:
        return self.objective.metric

    @property
    def sweep(self) -> SweepRecord:
        return self.folder.snapshot.sweeps[self.record.sweep]

    @property
    def program(self) -> Program:
        return program_of(self.sweep.sweep)

    @property
    def dataset(self) -> str:
        """What it was measured on; empty if that is unknown. Each `val_fraction` holds out other images."""
        held_out = "val_fraction" in self.program.keys.declared and self.record.params.get("val_fraction")
        return self._data_name + (f"-val{spell(held_out)}" if held_out else "")

    @property
    def _data_name(self) -> str:
        """The name of the data that was given. The run name only guesses it from the model."""
        # A `dataset` that an own program's sweep searches is a hyperparameter like any other.
        is_label = "dataset" in self.program.keys.declared
        values = self.record.params if is_label else self.sweep.sweep.fixed
        if values.get("dataset"):
            return spell(values["dataset"])
        if self.sweep.data:
            return _dataset_at(self.sweep.data)
        return self.record.run.partition("_")[0] if is_label else ""

    @property
    def value_place(self) -> str:
        """Where in the curve its value is from, such as `at epoch 7`."""
        if self.objective.judge == "tail":
            return self.objective.in_words(self.progress_name)
        return f"at {self.progress_name} {self.value_epoch}"

    @property
    def is_complete(self) -> bool:
        """Trained to its end and measured: only such trials can be compared."""
        return self.record.state == State.COMPLETED and self.value is not None

    @property
    def numbers(self) -> Params:
        """Its values, and the last reports of the numbers that its search goes by."""
        return self.record.params | (self.record.numbers or {})

    def number(self, key: str) -> Any:
        """The last report of any number, or else its value of that key."""
        if key in self.record.keys and key not in (self.record.numbers or {}):
            return last_numbers(self.trial.rows(), [key]).get(key)
        return self.numbers.get(key)

    @property
    def unmet(self) -> list[str]:
        """The conditions of `search.require` that the trial breaks, or that a completed repeat breaks."""
        runs = [self, *(repeat for repeat in self.repeats if repeat.is_complete)]
        return list(dict.fromkeys(condition for run in runs for condition in run.own_unmet))

    @property
    def own_unmet(self) -> list[str]:
        search = self.sweep.sweep.search
        return unmet(search, self.numbers) if search.require else []

    @property
    def stage(self) -> str:
        """The values of its scale, or what its stage changed. Different stages are never compared."""
        return in_words(stage_values(self.sweep.sweep))

    @property
    def is_baseline(self) -> bool:
        return is_baseline(self.sweep.sweep, self.record.params) and not self.record.confirms

    @property
    def may_be_stopped(self) -> bool:
        return self.sweep.sweep.search.stops_early

    @property
    def progress_name(self) -> str:
        """What the program counts, such as `epoch` or `step`."""
        return self.sweep.sweep.program.progress.key

    @property
    def planned_epochs(self) -> float | None:
        return self.program.length(self.record.params)

    @property
    def checkpoints(self) -> Path | None:
        folder = self.trial.checkpoint_folder()
        return folder if folder and any(folder.iterdir()) else None

    @property
    def sort_key(self) -> float:
        return self.objective.sort_key(self.value)

    def get(self, key: str) -> Any:
        """A hyperparameter, or one of FACTS."""
        if key in self.record.params or key not in FACTS:
            return self.record.params.get(key)
        return self.fact(key)

    def fact(self, key: str) -> Any:
        """One of FACTS, even where a hyperparameter has its name."""
        if key == "out":
            return self.folder.label
        if key == "id":
            return self.record.short_id
        return self.value if key == "value" else getattr(self.record, key)


def collect(
    folders: Sequence[Folder],
    *,
    last: bool = False,
    judge: str | None = None,
    metric: str | None = None,
    goal: str | None = None,
) -> list[Result]:
    """Every trial of the folders, with its score.

    `judge`, `metric` and `goal` replace the sweeps' own, and `last` is short for that judge.
    """
    if judge not in (None, *JUDGES):
        raise UserError(f"--judge: `{judge}` is none of {', '.join(JUDGES)}")
    if last and judge not in (None, "last"):
        raise UserError(f"--last means --judge last, not {judge}; leave one of them out")
    judge = "last" if last else judge
    if goal not in (None, "max", "min"):
        raise UserError(f"--goal: `{goal}` is neither max nor min")
    reported = (key for folder in folders for record in folder.snapshot.trials for key in record.keys)
    if metric and (keys := [key for key in dict.fromkeys(reported) if key != "epoch"]) and metric not in keys:
        hint = did_you_mean(metric, keys)
        raise UserError(f"--metric: no trial reported `{metric}`, only {', '.join(keys)}{hint}")
    results: list[Result] = []
    for folder in folders:
        measured = []
        for record, trial in zip(folder.snapshot.trials, folder.trials(), strict=True):
            search = folder.snapshot.sweeps[record.sweep].sweep.search
            if metric in (None, search.metric):
                objective, curve = (
                    Objective(search.metric, goal or search.goal, judge or search.judge),
                    record.curve,
                )
            else:
                objective = Objective(metric, goal or _goal_among(folders, metric), judge or search.judge)
                curve = curve_of(trial.rows(), metric) if metric in record.keys else ()
            epoch, value = objective.point(curve) if curve else (None, None)
            measured.append(Result(folder, record, trial, objective, curve, value, epoch))
        by_id = {result.record.id: result for result in measured}
        for result in measured:
            if result.record.confirms in by_id:
                by_id[result.record.confirms].repeats.append(result)
        results += measured
    return results


def _goal_among(folders: Sequence[Folder], metric: str) -> str:
    """The goal of a sweep that searched by this metric, or else that of its name."""
    searches = [record.sweep.search for folder in folders for record in folder.snapshot.sweeps.values()]
    named = [
        each for search in searches for each in (search, search.trade_off) if each and each.metric == metric
    ]
    return named[0].goal if named else goal_of(metric, "add --goal min or --goal max")


def progress_heading(results: Iterable[Result]) -> str:
    """What to call an amount of these trials' progress, such as `epochs` or `steps`."""
    [name, *others] = {result.progress_name for result in results} or {"epoch"}
    return "progress" if others else name.removesuffix("s") + "s"


def reported_keys(results: Iterable[Result]) -> list[str]:
    keys = dict.fromkeys(key for result in results for key in result.record.keys)
    return [key for key in keys if key != "epoch"]


def varying(results: Sequence[Result]) -> list[str]:
    """The hyperparameters that differ among these trials. A confirmation's fresh seed does not count."""
    trials = [result for result in results if not result.record.confirms]
    if not trials:
        return []
    every = [trial.record.params for trial in trials]
    if any(params.keys() != every[0].keys() for params in every):
        # A classic folder names few settings, and some of its names carry fields that are ignored.
        seen = {key: value for params in every for key, value in params.items()}
        ignored = {key: value for key, value in seen.items() if key in EXTRA_FIELDS}
        every = [_unnamed(trial.program, seen, ignored) | trial.record.params for trial in trials]
    first = every[0]
    differing = {key for params in every for key, value in params.items() if first[key] != value}
    return [key for key in first if key in differing]


def _unnamed(program: Program, keys: Iterable[str], ignored: Params) -> Params:
    if program.keys.is_open:
        return dict.fromkeys(keys)
    return {key: program.keys.defaults.get(key) for key in keys} | ignored


def text_of(value: Any) -> str:
    return "-" if value is None else spell(value)


def describe(result: Result, keys: Sequence[str], *, short: bool = False) -> str:
    """Its values of these keys, as in `lr=0.1 momentum=0.9`. With `short`, it fits a heading."""
    pairs = [(key, text_of(value)) for key in keys if (value := result.get(key)) is not None]
    shown = [f"{key}={shortened(text) if short else text}" for key, text in pairs]
    return " ".join([*shown[:_MOST_KEYS], "…"] if short and shown[_MOST_KEYS:] else shown)


def parameter_count(result: Result) -> int | None:
    """The size of the trial's model: what it reported as `parameters`, or for a classic log the usual one."""
    record = result.record
    if "parameters" in record.keys:
        reported = curve_of(result.trial.rows(), "parameters")
        return int(reported[-1][1]) if reported else None
    # Another dataset has other classes, and so another last layer.
    is_usual = result.folder.is_standalone and not record.params.get("dataset")
    return model_sizes().get(record.params["model"]) if is_usual else None


@cache
def model_sizes() -> dict[str, int]:
    """The counts of `tune models`, recorded because importing torch takes seconds and login nodes lack it."""
    return read_json(Path(__file__).with_name("model_sizes.json"))


@cache
def _dataset_at(path: str) -> str:
    name = re.sub(r"\.(tar(\.\w+)?|tgz|txz|tbz2)$", "", Path(path).name or path)
    if _ANY_DATA.fullmatch(name) and Path(path).parent.name:
        name = f"{Path(path).parent.name}-{name}"
    plain = re.sub(r"[\W_]", "", name).lower()
    return next((label for label, names in _USUAL_NAMES.items() if plain in names), name)
