"""What each search costs to find a top-1% configuration, replayed on recorded learning curves.

python -m benchmarks.search DIR [--quick] [--workers 1 4 32] [--restart 0 0.02] [--json] [--plot FILE]
python -m benchmarks.search DIR --budgets 5 10 20
python -m benchmarks.search DIR --decisions
"""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

# Before NumPy is imported: on matrices this small, threads only get in each other's way.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from benchmarks.replay import decisions, plot
from benchmarks.replay.cache import measure_all
from benchmarks.replay.engine import Setting
from benchmarks.replay.runs import METHODS, Run
from benchmarks.replay.summary import Row, rows_of
from benchmarks.replay.tasks import Task, load_tasks
from benchmarks.replay.variants import relatives_of
from tuner.cli.views.tables import print_table
from tuner.common.errors import UserError


def main() -> None:
    options = _parse()
    tasks = load_tasks(options.folder)
    rows: list[Row] = []
    if options.decisions:
        rows = decisions.time_decisions(max(tasks, key=lambda task: len(task.runs)))
        if not options.json:
            print_table(list(rows[0]), [[str(value) for value in row.values()] for row in rows])
    for setting in [] if options.decisions else _settings(options):
        runs = _plan(tasks, setting, options)
        found = list(rows_of(list(zip(runs, measure_all(runs, options.cache, options.jobs), strict=True))))
        if not options.json:
            _print(found, setting)
        if options.plot and not rows:
            plot.draw(found, options.plot)
        where = {"workers": setting.workers, "restart": setting.restart, "budget": setting.budget}
        rows += [row | where for row in found]
    if options.json:
        print(json.dumps(rows))


def _settings(options: argparse.Namespace) -> list[Setting]:
    every = itertools.product(options.workers, options.restart, options.budgets or [None])
    # Many workers pay for many trainings before the first is over.
    return [Setting(workers, restart, max(100, 6 * workers), budget) for workers, restart, budget in every]


def _plan(tasks: Sequence[Task], setting: Setting, options: argparse.Namespace) -> list[Run]:
    chosen = [task for task in tasks if any(fnmatch(task.name, pattern) for pattern in options.tasks)]
    if not chosen:
        raise UserError(f"--tasks matches none of {', '.join(task.name for task in tasks)}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [
        Run(task, method, setting, seed, relatives_of(task, tasks))
        for seed, method, task in itertools.product(seeds, options.methods, chosen)
    ]
    return [run for run in runs if run.relatives or run.method != "auto+related"]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="holds NAME.csv.gz and NAME.space.json")
    add("--seeds", type=int, metavar="N", help="default: 41")
    add("--first-seed", type=int, default=0, metavar="N")
    add("--methods", nargs="+", choices=METHODS, help="default: random optuna asha auto; cqr needs syne-tune")
    add("--quick", action="store_true", help="5 seeds of asha and auto")
    add("--tasks", nargs="+", default=["*"], metavar="GLOB")
    add("--workers", nargs="+", type=int, default=[4], metavar="N")
    add("--restart", nargs="+", type=float, default=[0.02], metavar="COST", help="in full trainings")
    add("--budgets", nargs="+", type=float, metavar="N", help="rank the winner at these budgets instead")
    add("--jobs", type=int, default=min(8, os.cpu_count() or 1), metavar="N", help="processes")
    add("--cache", type=Path, default=Path.home() / ".cache/tune-benchmarks/search.jsonl", metavar="FILE")
    add("--plot", type=Path, metavar="FILE", help="also draw the first table")
    add("--decisions", action="store_true", help="time a decision with 1,000 trials instead")
    add("--json", action="store_true")
    options = parser.parse_args()
    if options.seeds is None:
        options.seeds = 5 if options.quick else 41
    options.methods = options.methods or ["random", "optuna", "asha", "auto"][2 * options.quick :]
    if (
        min(options.seeds, options.jobs, *options.workers) < 1
        or min(options.first_seed, *options.restart) < 0
    ):
        parser.error(
            "--seeds, --jobs and --workers must be at least 1; --first-seed and --restart at least 0"
        )
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {options.plot.parent}")
    return options


def _print(rows: Sequence[Row], setting: Setting) -> None:
    methods = list(dict.fromkeys(row["method"] for row in rows))
    lines: dict[str, dict[str, Any]] = {}
    for row in sorted(rows, key=lambda row: ["task", "family", "all"].index(row["level"])):
        name = row["task"] + " (family)" * (row["level"] == "family")
        never = f" {row['never']} never" if row["never"] else ""
        lines.setdefault(name, {})[row["method"]] = (
            f"{row['cost']:.1f} ({row['low']:.1f}-{row['high']:.1f}){never}"
        )
        if row["level"] == "all":
            lines.setdefault("geometric mean of all runs", {})[row["method"]] = f"{row['mean']:.1f}"
        if row["level"] == "all" and "ratio" in row:
            ratio = f"{row['ratio']} ({row['ratio_low']}-{row['ratio_high']})"
            lines.setdefault("times auto's", {})[row["method"]] = ratio
            least = min(each["ratio"] for each in rows if each["method"] == row["method"] and "ratio" in each)
            lines.setdefault("auto's worst task, times dearer", {})[row["method"]] = f"{1 / least:.2f}"
    what = "Median cost, in full trainings"
    if setting.budget:
        what = f"Percent of configurations that beat the winner, after {setting.budget:g} trainings"
    title = f"{what} (95% interval); {setting.workers} workers, a restart costs {setting.restart:.0%}"
    table = [[name, *(line.get(method, "") for method in methods)] for name, line in lines.items()]
    print_table(["task", *methods], table, title=title)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
