"""python -m benchmarks.importance [--seeds 20] [--curves FOLDER]

It needs `pip install scikit-learn`, for Optuna's fANOVA.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.importance.functions import EPOCHS, FUNCTIONS
from benchmarks.importance.peers import peer_shares
from benchmarks.importance.problems import Problem, Recorded
from benchmarks.replay.tasks import load_tasks
from tuner.common.state import State
from tuner.report.analysis.effects.rungs import Run
from tuner.report.analysis.effects.summary import MAP_BINS, Effects
from tuner.report.render.importances import cell_value
from tuner.search.domain import Domain
from tuner.search.objective import Objective

COLUMNS = (
    "strongest first",
    "idle key over 5%",
    "mean error",
    "covered",
    "covered if over 1%",
    "cannot tell",
    "cells covered",
    "cells without a number",
)
Scores = dict[str, dict[str, list[float]]]  # by method and column


def score(problem: Problem, seeds: range, trials: int, *, with_peers: bool = True) -> Scores:
    truth = problem.truth()
    strongest = max(truth, key=truth.__getitem__)
    idle = [key for key in truth if key.startswith("junk")]
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        sweep = problem.sweep(trials, seed)
        runs = problem.runs(trials, seed)
        effects = Effects(sweep, runs, Objective.of(sweep.search))
        ours = effects.importances
        if (expected := problem.expected(effects.space.points)) is not None:
            cells = list(cells_covered(effects, expected))
            scores["tune"]["cells covered"] += [each for each in cells if each is not None]
            scores["tune"]["cells without a number"] += [each is None for each in cells]
        # "Cannot tell" is scored as the middle of its interval, so that saying it gains nothing.
        told = {
            each.key: (each.low + each.high) / 2 if each.importance is None else each.importance
            for each in ours
        }
        for method, shares in {"tune": told, **(peer_shares(sweep, runs) if with_peers else {})}.items():
            scores[method]["strongest first"].append(next(iter(shares), None) == strongest)
            scores[method]["mean error"] += [abs(shares.get(key, 0) - truth[key]) for key in truth]
            if idle:
                scores[method]["idle key over 5%"].append(any(shares.get(key, 0) > 0.05 for key in idle))
        for each in ours:
            is_covered = each.low <= round(truth[each.key], 6) <= each.high
            scores["tune"]["covered"].append(is_covered)
            scores["tune"]["covered if over 1%"] += [is_covered] if truth[each.key] > 0.01 else []
            scores["tune"]["cannot tell"].append(each.importance is None)
    return scores


def cells_covered(effects: Effects, expected: np.ndarray) -> Iterator[bool | None]:
    """For each cell of each heat map, whether its interval holds the true mean; None where it shows none."""
    places = effects.space.positions
    for heat in effects.heat_maps:
        columns, rows = (axis.cells(places[axis.key], MAP_BINS) for axis in (heat.across, heat.down))
        for down, cells in enumerate(heat.cells):
            for across, cell in enumerate(cells):
                if len(inside := expected[(columns == across) & (rows == down)]):
                    shown = cell.average if cell_value(heat, cell) is not None else None
                    yield bool(shown.low <= inside.mean() <= shown.high) if shown else None


def row(name: str, scores: dict[str, list[float]]) -> str:
    cells = [f"{fmean(scores[column]):.1%}" if scores[column] else "" for column in COLUMNS]
    return f"| {' | '.join([name, *cells])} |"


def time_a_large_sweep(trials: int) -> None:
    """Nine keys, and trials stopped at three rungs."""
    function = next(each for each in FUNCTIONS if each.name == "additive, nine keys")
    sweep, rng = function.sweep(trials, 0), np.random.default_rng(0)
    domain, runs = Domain(sweep), []
    for point in rng.random((trials, len(domain.axes))).tolist():
        params = domain.params_at(point)
        curve = list(enumerate(function.curve(params, rng), 1))
        length = EPOCHS // 3 ** int(np.digitize(curve[0][1], [2.6, 3.0, 3.6]))
        runs.append(
            Run(params, State.COMPLETED if length == EPOCHS else State.STOPPED, curve[:length], EPOCHS)
        )
    began = time.process_time()
    effects = Effects(sweep, runs, Objective.of(sweep.search))
    plots = len(effects.heat_maps) + sum(bool(effects.profile(axis)) for axis in effects.axes)
    ours = time.process_time()
    peer_shares(sweep, runs)
    print(
        f"\n{trials:,} trials, in CPU seconds: tune {ours - began:.2f}, with its {plots} plots' numbers; "
        f"the four runs of the peers {time.process_time() - ours:.2f}"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument(
        "--curves", type=Path, help="use the recorded curves in this folder, not the functions"
    )
    parser.add_argument("--only", default="", help="a part of the names of the problems to run")
    parser.add_argument("--large", type=int, default=1000, help="the trials of the sweep that is timed, or 0")
    parser.add_argument("--no-peers", action="store_true", help="leave out Optuna's methods, which are slow")
    options = parser.parse_args(argv)
    problems: Sequence[Problem] = (
        list(map(Recorded, load_tasks(options.curves))) if options.curves else FUNCTIONS
    )
    heading = f"| | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}"
    print(heading)
    overall: Scores = defaultdict(lambda: defaultdict(list))
    for problem in (each for each in problems if options.only in each.name):
        scores = score(problem, range(options.seeds), options.trials, with_peers=not options.no_peers)
        print(row(problem.name, scores["tune"]), flush=True)
        for method, columns in scores.items():
            for column, values in columns.items():
                overall[method][column] += values
    print("", heading, *(row(method, columns) for method, columns in overall.items()), sep="\n")
    if options.large:
        time_a_large_sweep(options.large)


if __name__ == "__main__":
    main()
