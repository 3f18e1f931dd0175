"""How good a winner each way of handling seed noise names, replayed on curves with several seeds each.

python -m benchmarks.noise DIR [--budgets 20 40 80] [--seeds N] [--json]

A search may use half of the seeds. Its winner is scored by its last value on the other half. Regret is the
share that it misses of the way from the median configuration to the one that brute force names.
"""

import argparse
import itertools
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# Before NumPy is imported: on matrices this small, threads only get in each other's way.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

from benchmarks.replay.cache import measure_all
from benchmarks.replay.engine import Setting
from benchmarks.replay.seeds import METHODS, SeededRun
from benchmarks.replay.tasks import load_seeded_tasks
from tuner.cli.views.tables import print_table
from tuner.common.errors import UserError


def main() -> None:
    options = _parse()
    every = itertools.product(
        range(options.seeds), options.budgets, options.methods, load_seeded_tasks(options.folder)
    )
    runs = [
        SeededRun(tasks, method, Setting(options.workers, 0, budget=budget), seed)
        for seed, budget, method, tasks in every
    ]
    rows = list(_rows(runs, measure_all(runs, options.cache, options.jobs)))
    if options.json:
        print(json.dumps(rows))
        return
    lines = defaultdict(list)
    for row in rows:
        lines[row["task"], row["method"]].append(f"{row['regret']:.0%} ±{row['error']:.0%}")
    in_order = sorted(lines, key=lambda line: (line[0] == "all", line[0]))
    print_table(
        ["task", "method", *(f"{budget:g} trainings" for budget in options.budgets)],
        [[*line, *lines[line]] for line in in_order],
        title=f"Regret, with its standard error over {options.seeds} searches of each task",
    )


def _rows(runs: Sequence[SeededRun], scores: Sequence[float | None]) -> Iterator[dict[str, Any]]:
    """For each task, and as `all` for their mean. The way to brute force is a mean over searches."""
    cells: dict[tuple[float | None, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run, score in zip(runs, scores, strict=True):
        cells[run.setting.budget, run.method][run.by_seed[0].name].append([*run.yardsticks, score])
    for (budget, method), tasks in cells.items():
        regrets = {}
        for name, found in tasks.items():
            median, brute_force, winner = np.transpose(found)
            regrets[name] = (brute_force - winner) / (brute_force - median).mean()
        regrets["all"] = np.mean(list(regrets.values()), axis=0)
        for name, each in regrets.items():
            error = each.std() / np.sqrt(max(1, len(each) - 1))
            figures = {"regret": round(each.mean(), 4), "error": round(error, 4), "runs": len(each)}
            yield {"task": name, "method": method, "budget": budget} | figures


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.noise", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="holds NAME.csv.gz, with a seed column, and NAME.space.json")
    add("--budgets", nargs="+", type=float, default=[20, 40, 80], metavar="N", help="in full trainings")
    add("--seeds", type=int, default=15, metavar="N", help="searches of each task")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--workers", type=int, default=4, metavar="N")
    add("--jobs", type=int, default=min(8, os.cpu_count() or 1), metavar="N", help="processes")
    add("--cache", type=Path, default=Path.home() / ".cache/tune-benchmarks/noise.jsonl", metavar="FILE")
    add("--json", action="store_true")
    options = parser.parse_args()
    if min(options.seeds, options.jobs, options.workers, *options.budgets) < 1:
        parser.error("--budgets, --seeds, --jobs and --workers must be at least 1")
    options.budgets = list(dict.fromkeys(map(float, options.budgets)))
    return options


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
