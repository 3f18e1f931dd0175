"""The regret of `search.scales`, `search.then` and a direct search, replayed on recorded final losses.

python -m benchmarks.scales FILE [--budgets 2 4 8] [--seeds 10] [--methods scales then direct] [--json]

FILE is a CSV with a column for each scale key, one for each searched key, and `loss`. Beside it,
NAME.ladders.json names lists of scales, each ending with the target. A training costs the product of its
scale's values. A method gets `budget` trainings at the last scale, and one more. Its regret is how far the
best loss that it trained there lies above the best recorded one, in per cent, averaged over seeds.

A point that was not recorded costs nothing and tells nothing; for `then`, the nearest recorded one stands in.
"""

import argparse
import csv
import json
import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Before NumPy is imported: on matrices this small, threads only get in each other's way.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from tuner.cli.views.tables import print_table
from tuner.common.errors import UserError
from tuner.common.state import State
from tuner.programs.kinds import sweep_of
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.search.scales.prediction import Predictor
from tuner.search.stages import handed_on, promoted
from tuner.space.entries.entry import gather
from tuner.space.stages import in_words, later_stages
from tuner.space.sweep import Params, Sweep
from tuner.space.text.document import Location

METHODS = ("scales", "then", "direct")
_LAST_COST = 100.0  # GPU-hours
_SAME = 1.02  # values within this factor are one, written with other rounding
_SHARES = {"predicted": "keys that it could predict", "coverage": "90% intervals that cover"}

Losses = dict[tuple[float, ...], float]  # by the searched keys' values; infinite where it diverged


@dataclass
class Ladder:
    name: str
    scales: list[Params]
    keys: list[str]  # that are searched
    losses: list[Losses]  # at each scale

    def cost(self, scale: int) -> float:
        return _LAST_COST * math.prod(self.scales[scale].values()) / math.prod(self.scales[-1].values())

    def values(self, scales: slice) -> dict[str, list[float]]:
        points = [point for losses in self.losses[scales] for point in losses]
        return dict(zip(self.keys, map(sorted, map(set, zip(*points, strict=True))), strict=True))

    def regret(self, loss: float) -> float:
        """With no sound training at the last scale, that of its worst finite loss."""
        finite = list(filter(math.isfinite, self.losses[-1].values()))
        return 100 * (min(loss, max(finite)) / min(finite) - 1)


def load(path: Path) -> list[Ladder]:
    ladders = json.loads(path.with_suffix(".ladders.json").read_text())
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [{key: float(text or "nan") for key, text in row.items()} for row in csv.DictReader(file)]
    found = []
    for name, scales in ladders.items():
        keys = [key for key in rows[0] if key != "loss" and key not in scales[0]]
        same = {key: _merged([row[key] for row in rows]) for key in keys}
        runs: list[dict[tuple[float, ...], list[float]]] = [defaultdict(list) for _ in scales]
        for scale, losses in zip(scales, runs, strict=True):
            for row in rows:
                if all(row[key] == value for key, value in scale.items()):
                    loss = row["loss"] if math.isfinite(row["loss"]) else math.inf
                    losses[tuple(same[key][row[key]] for key in keys)].append(loss)
            if not losses:
                raise UserError(f"{path}: has no training with {in_words(scale)}, which `{name}` names")
        means = [{point: statistics.fmean(some) for point, some in each.items()} for each in runs]
        found.append(Ladder(name, scales, keys, means))
    return found


def _merged(values: Sequence[float]) -> dict[float, float]:
    merged, first = {}, -math.inf
    for value in sorted(set(values)):
        merged[value] = first = first if 0 < value < first * _SAME else value
    return merged


def _sweep(values: dict[str, Any], **search: Any) -> Sweep:
    search |= {"metric": "loss", "goal": "min"}
    entry = {"command": ["train"], "epoch": 1, **values, "search": search}
    return sweep_of(gather({"replay": entry}, Location("replay"), "replay"), [], [])[0]


def _search(sweep: Sweep, ladder: Ladder, scale: int, spent: float = 0) -> list[TrialView]:
    """One stage, by one worker."""
    policy, history = Policy(sweep, 1, spent_elsewhere=spent), list[TrialView]()
    while isinstance(step := policy.next_step(history), New):
        name, loss = str(len(history)), ladder.losses[scale].get(tuple(step.params[k] for k in ladder.keys))
        if loss is None:  # as another sweep's, it is neither proposed again nor counted
            history.append(TrialView(name, step.params, State.CANCELLED, own=False))
        elif math.isfinite(loss):
            history.append(TrialView(name, step.params, State.COMPLETED, ((1, loss),), ladder.cost(scale)))
        else:
            history.append(TrialView(name, step.params, State.DIVERGED, (), ladder.cost(scale)))
    return [trial for trial in history if trial.own]


def by_scales(ladder: Ladder, budgets: Sequence[float], seed: int) -> Iterator[dict[str, float]]:
    """`coverage` is of the intervals that `tune predict` gives before the last scale has begun."""
    scales, last = [{"set": scale} for scale in ladder.scales], ladder.losses[-1]
    for budget in budgets:
        sweep = _sweep(
            ladder.values(slice(None)), scales=scales, gpu_hours=(budget + 1) * _LAST_COST, seed=seed
        )
        history, spent = _search(sweep, ladder, 0), 0.0
        for number, later in enumerate(later_stages(sweep), 1):
            spent += sum(trial.gpu_hours for trial in history)
            sweep = handed_on(sweep, history, later)
            history = _search(sweep, ladder, number, spent)
        assert sweep.stage
        foretold = Predictor(sweep, [each.trainings for each in sweep.stage.measured]).predict(
            ladder.scales[-1]
        )
        optimum = dict(zip(ladder.keys, min(last, key=last.__getitem__), strict=True))
        covered = [each.covers(optimum[each.key]) for each in foretold.estimates if each.value is not None]
        yield {
            "regret": ladder.regret(min((t.curve[0][1] for t in history if t.curve), default=math.inf)),
            "spent": spent / _LAST_COST + len(history),
            "at_last": len(history),
            "predicted": len(covered) / len(ladder.keys),
        } | ({"coverage": statistics.fmean(covered)} if covered else {})


def by_then(ladder: Ladder, budgets: Sequence[float], seed: int) -> Iterator[dict[str, float]]:
    """The whole budget goes to the smallest scale. A smaller budget's search is the start of a larger's."""
    counts = [int(budget * _LAST_COST / ladder.cost(0)) for budget in budgets]
    values, last = ladder.values(slice(1)) | ladder.scales[0], ladder.losses[-1]
    sweep = _sweep(
        values, method="auto", trials=max(1, *counts), seed=seed, then={"top": 1, "set": ladder.scales[-1]}
    )
    history = _search(sweep, ladder, 0)
    for count in counts:
        winners = [
            [each.params[key] for key in ladder.keys]
            for each in promoted(sweep, history[:count], 1, ladder.scales[-1])
        ]
        losses = [last[min(last, key=lambda point: _distance(point, winner))] for winner in winners]
        spent = len(history[:count]) * ladder.cost(0) / _LAST_COST + 1
        yield {"regret": ladder.regret(min(losses, default=math.inf)), "spent": spent, "at_last": 1}


def _distance(one: Sequence[float], other: Sequence[float]) -> float:
    return sum((math.log(a / b) if a * b > 0 else a - b) ** 2 for a, b in zip(one, other, strict=True))


def by_direct(ladder: Ladder, budgets: Sequence[float], seed: int) -> Iterator[dict[str, float]]:
    """Optuna's TPE, with 3 random trials in place of its 10, which would be all of them. Repeats are free."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=3))
    values, trained = ladder.values(slice(-1, None)), Losses()
    while len(trained) < max(budgets) + 1 and len(study.trials) < 20 * (max(budgets) + 1):
        trial = study.ask()
        point = tuple(listed[trial.suggest_int(key, 0, len(listed) - 1)] for key, listed in values.items())
        if point in ladder.losses[-1]:
            trained[point] = ladder.losses[-1][point]
            study.tell(trial, trained[point])
        else:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
    for budget in budgets:
        losses = list(trained.values())[: int(budget) + 1]
        yield {"regret": ladder.regret(min(losses)), "spent": len(losses), "at_last": len(losses)}


def rows_of(ladder: Ladder, method: str, budgets: Sequence[float], seeds: int) -> Iterator[dict[str, Any]]:
    replay = {"scales": by_scales, "then": by_then, "direct": by_direct}[method]
    for budget, *runs in zip(budgets, *(replay(ladder, budgets, seed) for seed in range(seeds)), strict=True):
        row = {"ladder": ladder.name, "method": method, "budget": budget}
        yield row | {key: _mean(runs, key) for key in ("regret", "spent", "at_last", "predicted", "coverage")}


def _mean(rows: Sequence[dict[str, Any]], key: str) -> float | None:
    values = [row[key] for row in rows if row.get(key) is not None]
    return statistics.fmean(values) if values else None


def print_summary(rows: Sequence[dict[str, Any]], budgets: Sequence[float]) -> None:
    lines = []
    for method in dict.fromkeys(row["method"] for row in rows):
        columns = [[r for r in rows if (r["method"], r["budget"]) == (method, each)] for each in budgets]
        for line in zip(*columns, strict=True):
            lines.append([method, line[0]["ladder"], *(f"{row['regret']:.2f}%" for row in line)])
        # A regret of 0 would make the geometric mean 0, whatever the others are.
        means = [statistics.geometric_mean(max(row["regret"], 0.01) for row in each) for each in columns]
        lines.append([method, "geometric mean, of at least 0.01%", *(f"{mean:.2f}%" for mean in means)])
        for key, label in _SHARES.items() if method == "scales" else ():
            shares = [_mean(each, key) for each in columns]
            lines.append([method, label, *("-" if share is None else f"{share:.0%}" for share in shares)])
    print_table(["method", "ladder", *(f"budget {budget:g}" for budget in budgets)], lines)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--budgets", type=float, nargs="+", default=[2, 4, 8])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if options.seeds < 1 or not all(0 <= budget < math.inf for budget in options.budgets):
        parser.error("--seeds must be at least 1, and --budgets at least 0")
    budgets = [int(budget) if budget % 1 == 0 else budget for budget in dict.fromkeys(options.budgets)]
    try:
        ladders = load(options.file)
    except (OSError, ValueError, KeyError, IndexError, UserError) as error:
        sys.exit(f"cannot read {options.file} and its ladders: {error}")
    rows = [
        row
        for method in options.methods
        for ladder in ladders
        for row in rows_of(ladder, method, budgets, options.seeds)
    ]
    if options.json:
        print(json.dumps(rows, indent=1))
    else:
        print_summary(rows, budgets)


if __name__ == "__main__":
    main()
