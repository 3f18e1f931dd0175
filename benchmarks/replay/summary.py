"""From single runs to figures by task, by family and over all, with intervals over seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.replay.runs import Run

_DRAWS = 1000  # of the bootstrap
_LEAST_RANK = 0.1  # percent; a geometric mean cannot take the 0 of a run that named the very best
Row = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """One method's runs on one task."""

    task: str
    family: str
    values: np.ndarray  # a run that never found the winner has the cost at which it was given up
    never: int

    @property
    def medians(self) -> np.ndarray:
        """Its own, and then those of seeds that were drawn again."""
        draws = np.random.default_rng(list(self.task.encode())).choice(
            self.values, (_DRAWS, len(self.values))
        )
        return np.median(np.vstack([self.values, draws]), axis=1)


def rows_of(results: Sequence[tuple[Run, float | None]]) -> Iterator[Row]:
    """For the results of one setting. A figure of several tasks is the geometric mean of their medians."""
    grouped: dict[tuple[str, str], list[tuple[Run, float | None]]] = {}
    for run, value in results:
        grouped.setdefault((run.method, run.task.name), []).append((run, value))
    cells = {key: _cell(runs) for key, runs in grouped.items()}
    for method in dict.fromkeys(method for method, _ in cells):
        own = [cell for (name, _), cell in cells.items() if name == method]
        parts = [("task", cell.task, [cell]) for cell in own]
        families = dict.fromkeys(cell.family for cell in own)
        parts += [("family", name, [cell for cell in own if cell.family == name]) for name in families]
        for level, name, part in [*parts, ("all", "all", own)]:
            row = {"level": level, "task": name, "method": method} | _figures(part)
            if method != "auto" and ("auto", part[0].task) in cells:
                ratios = _pooled(part) / _pooled([cells["auto", cell.task] for cell in part])
                row |= dict(zip(("ratio", "ratio_low", "ratio_high"), _with_interval(ratios), strict=True))
            yield row


def _cell(runs: Sequence[tuple[Run, float | None]]) -> Cell:
    run = runs[0][0]
    values = [run.setting.give_up if value is None else max(value, _LEAST_RANK) for _, value in runs]
    return Cell(run.task.name, run.task.family, np.array(values), sum(value is None for _, value in runs))


def _pooled(cells: Sequence[Cell]) -> np.ndarray:
    return np.exp(np.mean([np.log(cell.medians) for cell in cells], axis=0))


def _with_interval(draws: np.ndarray) -> list[float]:
    return [round(float(value), 2) for value in (draws[0], *np.quantile(draws[1:], [0.025, 0.975]))]


def _figures(cells: Sequence[Cell]) -> Row:
    figures: Row = dict(zip(("cost", "low", "high"), _with_interval(_pooled(cells)), strict=True))
    every_run = np.concatenate([cell.values for cell in cells])
    return figures | {
        "mean": round(float(np.exp(np.log(every_run).mean())), 2),  # geometric: it feels the bad seeds too
        "never": sum(cell.never for cell in cells),
        "runs": len(every_run),
    }
