"""Each method's cost on each task, with its interval."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.replay.summary import Row

_COLOURS = {"random": "#888888", "optuna": "#E69F00", "asha": "#009E73", "cqr": "#CC79A7", "auto": "#0050B0"}


def draw(rows: Sequence[Row], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, ScalarFormatter

    rows = [row for row in rows if row["level"] != "family"]
    tasks = list(dict.fromkeys(row["task"] for row in rows))
    methods = list(dict.fromkeys(row["method"] for row in rows))
    figure = Figure(figsize=(9, 1.2 + 0.34 * len(tasks)), layout="constrained")
    panel = figure.subplots()
    for number, method in enumerate(methods):
        own = [row for row in rows if row["method"] == method]
        heights = [tasks.index(row["task"]) + 0.6 * ((number + 0.5) / len(methods) - 0.5) for row in own]
        colour = _COLOURS.get(method, f"C{number}")
        panel.hlines(heights, [row["low"] for row in own], [row["high"] for row in own], colour, linewidth=1)
        panel.plot([row["cost"] for row in own], heights, "o", color=colour, markersize=4, label=method)
    for stripe in range(0, len(tasks), 2):
        panel.axhspan(stripe - 0.5, stripe + 0.5, color="#f2f2f2", zorder=0)
    panel.set(xscale="log", xlabel="cost, in full trainings", ylim=(len(tasks) - 0.5, -0.5))
    panel.set_yticks(range(len(tasks)), tasks)
    panel.set_xticks([5, 10, 20, 50, 100])
    panel.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(methods), frameon=False)
    figure.savefig(path, dpi=100)
