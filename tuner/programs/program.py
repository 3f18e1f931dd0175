"""The interface of a kind of program. The defaults suit one of which tune knows nothing."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from tuner.common.errors import UserError
from tuner.metrics.axis import PLAIN, Axis
from tuner.metrics.sources.source import MetricSource
from tuner.programs.code import FrozenCode
from tuner.programs.command.received import Received, Spelling
from tuner.space.entries.entry import Entry
from tuner.space.entries.overrides import Override
from tuner.space.names import case_twins
from tuner.space.schema.keys import Keys
from tuner.space.sweep import Params, Sweep
from tuner.workspace.trial_files import TrialFiles

if TYPE_CHECKING:
    from tuner.programs.builtin.trainer import Trainer

LENGTH_KEYS = ("epoch", "epochs", "num_epochs", "n_epochs", "max_epochs")


def length_key(params: Params) -> str | None:
    """The key that says how many epochs a trial has."""
    for key in LENGTH_KEYS:
        if type(params.get(key)) in (int, float) and params[key] >= 1:
            return key
    return None


def declared_length(params: Params) -> int | None:
    key = length_key(params)
    return round(params[key]) if key else None


@dataclass(frozen=True)
class Runtime:
    """What a trial runs with."""

    python: str  # the image's interpreter
    code: FrozenCode
    project: Path  # where the user submitted from
    data: str | None
    has_gpus: bool
    files: TrialFiles
    checkpoint: Path | None = None  # to continue from, where `checkpoint_pattern` found one
    redirected: Callable[[str], str] = str  # turns paths into the project into paths into the trial's copy
    seed: Spelling | None = None  # how the program was seen to take a seed; empty if it takes none


class Call(NamedTuple):
    """A function of ours to run inside the image. Its arguments and its answer are JSON."""

    module: str
    function: str
    arguments: list[Any]
    paths: Sequence[Path] = ()  # that it must see


class Program(ABC):
    keys: ClassVar[Keys]
    entry_scripts: ClassVar[Mapping[str, str]] = {}  # to be frozen beside the worker's own
    libraries: ClassVar[Mapping[str, tuple[int, ...]]] = {}  # that an image must have, and how old at most
    shares_names: ClassVar[bool] = False  # equal values give equal names, whatever the entry is called
    has_working_folder: ClassVar[bool] = True  # it may write wherever it is started

    why_not_extended: ClassVar[str]

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep

    @property
    def trainer(self) -> "Trainer | None":
        """What only the built-in trainer offers. None for a program of the user's."""
        return None

    # Reading an entry

    @classmethod
    @abstractmethod
    def read(cls, entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
        """The checked sweep. What is merely suspicious goes into `notes`."""

    def as_entry(self) -> dict[str, Any]:
        """The keys of an entry that choose this program, and say how to run it."""
        return {}

    def what_runs(self) -> Any:
        """Sweeps that differ here run different programs."""
        return self.as_entry()

    # Naming trials

    @abstractmethod
    def trial_name(self, params: Params) -> tuple[str, str]:
        """The run name and the config string."""

    def identity(self, params: Params) -> Params:
        """The values that make a trial what it is. The others may change from one attempt to the next."""
        return dict(params)

    @cached_property
    def _twins(self) -> set[str]:
        return case_twins(self.sweep)

    # Before submitting

    @property
    def executable(self) -> str | None:
        """What the entry itself starts; None for the image's Python."""
        return None

    @property
    def needs_project(self) -> bool:
        """Whether the user's project must be frozen with the sweep."""
        return True

    @property
    @abstractmethod
    def needs_data(self) -> bool: ...

    def check_data(self, data: str) -> str:
        """What kind of data it is. Raises UserError where this program could not read it."""
        if not os.access(data, os.R_OK):
            raise UserError(f"data: {data} does not exist, or you cannot read it; correct --data")
        return "folder" if Path(data).is_dir() else "file"

    def check_script(self, project: Path) -> str | None:
        """The project's script that it starts, where that is clear. Raises UserError if it is missing."""
        return None

    def check_project(self, project: Path, sources: Callable[[], str]) -> list[str]:
        """Warnings about how it fits the project, whose code `sources` gives. Raises UserError for worse."""
        return []

    # Running a trial

    def length(self, params: Params) -> float | None:
        """The progress at which the trial ends, as its values declare it."""
        return declared_length(params)

    def axis(self, params: Params) -> Axis:
        """How its records are read. This is the built-in trainer's way."""
        return Axis(
            self.sweep.search.metric,
            end=self.length(params),
            counting=PLAIN,
            last_counts=True,
            quits_on_nan=True,
        )

    def prepare(self, params: Params, runtime: Runtime) -> None:
        """Write what the attempt needs into its working folder."""
        return

    @abstractmethod
    def arguments(self, params: Params, runtime: Runtime) -> list[str]: ...

    def values(self, params: Params, runtime: Runtime) -> Params:
        """What it finds in $TUNE_PARAMS."""
        return params

    def data(self, params: Params, runtime: Runtime) -> str | None:
        return runtime.data

    def why_lost(self, params: Params, received: Received, project: Path) -> str:
        """The evidence that one of a trial's values did not arrive. Empty if there is none."""
        return ""

    def metric_source(self, params: Params, files: TrialFiles) -> MetricSource:
        return MetricSource()

    def checkpoint_pattern(self, params: Params) -> str | None:
        """The glob of its saves, where the entry gives one."""
        return None

    def output_patterns(self, params: Params) -> list[str]:
        """What tune reads in its working folder. Files of the project that match are kept out of there."""
        return []

    @property
    def uses_seed(self) -> bool:
        """Whether the program takes a seed, as far as can be seen."""
        return True

    @abstractmethod
    def can_extend(self, params: Params) -> bool:
        """Whether it can start from the checkpoint of a trial that differs only by being shorter."""

    @property
    def processes(self) -> int:
        """Among how many processes the trials on one GPU are divided."""
        return self.sweep.resources.trials_per_gpu

    def sharing_key(self, params: Params) -> Hashable:
        """A key that is equal for trials that can share a process."""
        return None
