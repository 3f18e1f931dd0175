"""A task: recorded curves in NAME.csv.gz, and the ranges they were drawn from in NAME.space.json.

The table has `config_id`, a column for each hyperparameter, `epoch` and `val_accuracy`. For
`benchmarks.noise` it also has a `seed` column, with at least four seeds. The JSON has the task's `family`,
and a `space` that gives each hyperparameter's `choices`, or its `type`, `low`, `high` and `log`.
"""

import json
import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.replay.cache import digest
from tuner.common.errors import UserError
from tuner.search.domain import Domain, Options
from tuner.space.sweep import Params, Range, SearchSpec, Sweep


@dataclass(frozen=True)
class Recording:
    params: Params
    accuracies: list[float]  # one an epoch; NaN where it is blank
    diverges: bool  # a search learns this only by training the run to where it ends

    @property
    def final(self) -> float:
        return 0.0 if self.diverges else self.accuracies[-1]

    @cached_property
    def curve(self) -> list[tuple[int, float]]:
        return [(epoch, value) for epoch, value in enumerate(self.accuracies, 1) if not math.isnan(value)]

    def curve_until(self, epoch: int) -> list[tuple[int, float]]:
        return self.curve[: bisect_right(self.curve, (epoch, math.inf))]


@dataclass(frozen=True)
class Task:
    name: str
    space: dict[str, dict[str, Any]]
    runs: list[Recording]
    family: str = ""  # tasks of one family are not independent

    @cached_property
    def digest(self) -> str:
        return digest(self.space, [(run.params, sum(run.accuracies), run.diverges) for run in self.runs])

    @cached_property
    def full_training(self) -> float:
        return float(np.mean([len(run.accuracies) for run in self.runs]))

    @cached_property
    def longest(self) -> int:
        return max(len(run.accuracies) for run in self.runs)

    @cached_property
    def top_accuracy(self) -> float:
        """The lowest final accuracy within the best 1%."""
        return sorted(run.final for run in self.runs)[-math.ceil(len(self.runs) / 100)]

    def sweep(self, search: SearchSpec) -> Sweep:
        """The entry that a user would write."""
        choices = {key: spec["choices"] for key, spec in self.space.items() if "choices" in spec}
        ranges = {
            key: Range(spec["low"], spec["high"], spec.get("log", False), integer=spec.get("type") == "int")
            for key, spec in self.space.items()
            if key not in choices
        }
        return Sweep(self.name, ["replay"], self._fixed, choices, ranges, search=search)

    @cached_property
    def _fixed(self) -> Params:
        """It names `epoch` only where all trainings have one length."""
        lengths = {len(run.accuracies) for run in self.runs if not run.diverges}
        return {"epoch": self.longest} if len(lengths) == 1 and "epochs" not in self.space else {}

    def distances(self, params: Params) -> np.ndarray:
        """Squared, to every run: each range counts as 0 to 1 on its own scale, another category as 1."""
        domain, points, is_category = self._geometry
        gaps = points - np.array(domain.locate(params))
        return (np.where(is_category, gaps != 0, gaps) ** 2).sum(axis=1)

    @cached_property
    def _geometry(self) -> tuple[Domain, np.ndarray, list[bool]]:
        domain = Domain(self.sweep(SearchSpec()))
        points = [domain.locate(run.params) for run in self.runs]
        if None in points:
            raise UserError(f"{self.name}: {self.runs[points.index(None)].params} does not fit its space")
        return (
            domain,
            np.array(points),
            [isinstance(axis, Options) and not axis.ordered for axis in domain.axes],
        )


def load_tasks(folder: Path) -> list[Task]:
    """Of a table with several seeds, each configuration's first is taken."""
    tasks = []
    for name, description, table in map(_read, _tables_in(folder)):
        if "seed" in table:
            table = table[table["seed"] == table.groupby("config_id")["seed"].transform("min")]
        tasks.append(_task(name, description, table))
    return tasks


def load_seeded_tasks(folder: Path) -> list[list[Task]]:
    """For tables with a `seed` column: a task for each seed, of the configurations that have every seed."""
    found = []
    for path in _tables_in(folder):
        name, description, table = _read(path)
        if "seed" not in table or (seeds := table["seed"].nunique()) < 4:
            raise UserError(f"{path}: needs a column named seed, with at least 4 seeds")
        table = table[table.groupby("config_id")["seed"].transform("nunique") == seeds]
        if table.empty:
            raise UserError(f"{path}: no configuration has all {seeds} seeds; leave out the rare seeds")
        found.append([_task(name, description, part) for _, part in table.groupby("seed")])
    return found


def _tables_in(folder: Path) -> list[Path]:
    tables = sorted(folder.glob("*.csv.gz"))
    if not tables:
        raise UserError(f"{folder}: no tasks; each is a NAME.csv.gz with a NAME.space.json beside it")
    return tables


def _read(path: Path) -> tuple[str, dict[str, Any], pd.DataFrame]:
    name = path.name.removesuffix(".csv.gz")
    described = path.with_name(f"{name}.space.json")
    try:
        description = json.loads(described.read_text(encoding="utf-8-sig"))
        space = description["space"]
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f'{described}: cannot read the ranges under its "space" key ({error})') from None
    # Only a blank is missing: a choice may well be called None.
    table = pd.read_csv(path, keep_default_na=False, na_values={"val_accuracy": ["", "nan", "NaN"]})
    if absent := [column for column in ("config_id", "epoch", "val_accuracy", *space) if column not in table]:
        raise UserError(f"{path}: no column named {', '.join(absent)}")
    if table.duplicated([column for column in ("config_id", "seed", "epoch") if column in table]).any():
        raise UserError(
            f"{path}: two rows have the same config_id and epoch; tell runs apart by a seed column"
        )
    return name, description, table


def _task(name: str, description: dict[str, Any], table: pd.DataFrame) -> Task:
    space, table = description["space"], table.sort_values(["config_id", "epoch"], kind="stable")
    firsts = table.drop_duplicates("config_id").to_dict("records")
    starts = np.flatnonzero(~table["config_id"].duplicated())
    runs = []
    for first, curve in zip(firsts, np.split(table["val_accuracy"].to_numpy(float), starts[1:]), strict=True):
        params = {key: _as_declared(first[key], spec) for key, spec in space.items()}
        diverges = first.get("diverged") in (1, "1", "True", "true") or math.isnan(curve[-1])
        runs.append(Recording(params, curve.tolist(), diverges))
    return Task(name, space, runs, description.get("family", name))


def _as_declared(value: Any, spec: dict[str, Any]) -> Any:
    if "choices" in spec:
        return next((c for c in spec["choices"] if c == value or str(c).lower() == str(value).lower()), value)
    return round(value) if spec.get("type") == "int" else float(value)
