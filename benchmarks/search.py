"""What each search costs to find a top-1% configuration, replayed on recorded learning curves.

python -m benchmarks.search DIR --seeds 21 [--json] [--plot FILE]
python -m benchmarks.search DIR --decisions [--json]
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tuner.cli.views.tables import print_table
from tuner.errors import UserError

METHODS = ("random", "optuna", "asha", "tpe", "auto")
Row = dict[str, Any]


def main() -> None:
    options = _parse()
    # Before NumPy is imported: on matrices this small, threads only get in each other's way.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    from benchmarks.replay import decisions, engine, plot, tasks

    loaded = tasks.load_tasks(options.folder)
    if options.decisions:
        rows = decisions.time_decisions(max(loaded, key=lambda task: len(task.runs)))
    else:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        horizon = plot.HORIZON if options.plot else 0
        results = engine.replay_all(loaded, options.methods, seeds, horizon, options.jobs)
        rows = [{"task": r.task, "method": r.method, "cost": round(r.cost, 2)} for r in results]
        if options.plot:
            plot.draw(loaded, results, options.plot)
    if options.json:
        print(json.dumps(rows))
    elif options.decisions:
        print_table(list(rows[0]), [[str(value) for value in row.values()] for row in rows])
    else:
        _print_costs(rows, options.methods)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds NAME.csv.gz and NAME.space.json")
    parser.add_argument("--seeds", type=int, default=21, metavar="N")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument(
        "--jobs", type=int, default=min(8, os.cpu_count() or 1), metavar="N", help="processes"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw best accuracy against cost")
    parser.add_argument("--decisions", action="store_true", help="time a decision with 1,000 trials instead")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.seeds, options.jobs) < 1 or options.first_seed < 0:
        parser.error("--seeds and --jobs must be at least 1, and --first-seed at least 0")
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {options.plot.parent}")
    return options


def _print_costs(rows: Sequence[Row], methods: Sequence[str]) -> None:
    costs: dict[str, list[float]] = {}
    for row in rows:
        costs.setdefault(row["task"], []).append(row["cost"])
    costs["geometric mean"] = [
        statistics.geometric_mean(column) for column in zip(*costs.values(), strict=True)
    ]
    lines = [[task, *(f"{cost:.1f}" for cost in line)] for task, line in costs.items()]
    print_table(["task", *methods], lines, title="Median cost, in full trainings")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
