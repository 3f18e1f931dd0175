"""Best accuracy against cost, a panel for each task."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.replay.engine import Result
from benchmarks.replay.tasks import Task

HORIZON = 20  # full trainings
_COLOURS = {"random": "#888888", "optuna": "#E69F00", "asha": "#009E73", "tpe": "#CC79A7", "auto": "#0050B0"}
_COLUMNS = 3


def draw(tasks: Sequence[Task], results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = math.ceil((len(tasks) + 1) / _COLUMNS)
    figure = Figure(figsize=(11, 3.1 * rows), layout="constrained")
    panels = list(figure.subplots(rows, _COLUMNS).flat)
    costs = np.linspace(0, HORIZON, 201)
    for task, panel in zip(tasks, panels, strict=False):
        for result in (result for result in results if result.task == task.name):
            best = [
                [max((a for at, a in seed if at <= cost), default=0) for cost in costs]
                for seed in result.finished
            ]
            style = {"color": _COLOURS[result.method], "linewidth": 2.4 if result.method == "auto" else 1.3}
            panel.step(costs, 100 * np.median(best, axis=0), where="post", label=result.method, **style)
        panel.axhline(100 * task.top_accuracy, color="black", linestyle=":", linewidth=1, label="top 1%")
        low, high = 100 * np.quantile([run.final for run in task.runs], [0.8, 1])
        panel.set(title=task.name, xlim=(0, HORIZON), ylim=(low, high + (high - low) / 20 + 1e-6))
        panel.set(xlabel="cost, in full trainings", ylabel="best final accuracy, %")
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(tasks) :]:
        panel.axis("off")
    title = f"Median of {len(results[0].finished)} seeds"
    panels[len(tasks)].legend(
        *panels[0].get_legend_handles_labels(), loc="center", title=title, frameon=False
    )
    figure.savefig(path, dpi=100)
