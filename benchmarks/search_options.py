"""A conditional space, a requirement and a front: `auto` beside Optuna, at equal cost.

python -m benchmarks.search_options [--seeds 20] [--budget 15] [--json]

No recorded task has cases or sizes, so the curves are made up: a smooth function of the values, a start
that is slower for a low rate or a wide model, and noise. Each problem has four workers.
"""

import argparse
import json
import math
import os
import random
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import optuna

from tests.support.simulated_workers import HOURS_PER_EPOCH, Simulation
from tuner.cli.views.tables import print_table
from tuner.search.pareto import hypervolume
from tuner.space.sweep import Params, Range, SearchSpec, Sweep, TradeOff

EPOCHS, WORKERS, LIMIT = 27, 4, 4.0
SHARED = {"decay": Range(1e-6, 1e-2, log=True), "width": Range(16, 512, log=True), "depth": Range(2, 16)}
CASES = {
    "sgd": {"lr": Range(1e-3, 3, log=True), "momentum": Range(0.5, 0.99)},
    "adamw": {"lr": Range(1e-5, 0.1, log=True), "beta": Range(0.9, 0.999)},
    "rmsprop": {"lr": Range(1e-5, 0.1, log=True)},
}
PLAIN = SHARED | {"lr": CASES["adamw"]["lr"]}


def size(params: Params) -> float:
    return params["width"] ** 2 * params["depth"] / 1e5


def final(params: Params) -> float:
    kind = params.get("optimizer", "rmsprop")
    rate = params["lr"] / (1 - params.get("momentum", 0))
    off = math.log10(rate / {"sgd": 1.5, "adamw": 2e-3, "rmsprop": 4e-4}[kind])
    loss = (
        3 * off**2
        + 0.5 * (math.log10(params["decay"]) + 3.5) ** 2
        + 100 * (0.99 - params.get("beta", 0.99)) ** 2
    )
    loss += {"sgd": 0, "adamw": 1, "rmsprop": 2}[kind] + 6 * size(params) ** -0.25 + 8 / params["depth"]
    return 95 * math.exp(-loss / 95)


def accuracy(params: Params, epoch: int) -> float:
    slowness = 0.5 + 0.1 * math.log2(params["width"] / 16) + 0.15 * max(0, -math.log10(params["lr"]) - 2)
    noise = random.Random(repr((sorted(params.items()), epoch))).gauss(0, 0.2)
    return final(params) * (1 - slowness * (1 / (epoch + 1) - 1 / (EPOCHS + 1))) + noise


def ours(problem: str, budget: int, seed: int) -> list[Params]:
    search = SearchSpec("auto", gpu_hours=budget * EPOCHS * HOURS_PER_EPOCH, seed=seed)
    sweep = Sweep("made-up", ["train"], {"epoch": EPOCHS}, ranges=PLAIN, search=search)
    if problem == "cases":
        cases = [{"optimizer": name} for name in CASES]
        sweep = replace(sweep, ranges=SHARED, cases=cases, case_ranges=list(CASES.values()))
    elif problem == "requirement":
        sweep = replace(sweep, search=replace(search, require=[f"size <= {LIMIT}"]))
    else:
        sweep = replace(sweep, search=replace(search, trade_off=TradeOff("size")))
    done = Simulation(sweep, accuracy, workers=WORKERS, numbers=lambda params: {"size": size(params)}).run()
    return [trial.params for trial in done.history if trial.state == "completed"]


def optunas(problem: str, budget: int, seed: int) -> list[Params]:
    """TPE with Hyperband. It cannot prune a study of two objectives, so there each trial is trained whole."""
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
    pruner = optuna.pruners.HyperbandPruner(1, EPOCHS)
    directions: list[Any] = ["maximize", "minimize"][: 1 + (problem == "front")]
    study = optuna.create_study(study_name=str(seed), directions=directions, sampler=sampler, pruner=pruner)
    completed, slots = [], [_ask(study, problem) for _ in range(WORKERS)]
    for turn in range(budget * EPOCHS):
        trial, params, epoch = slots[turn % WORKERS]
        value = accuracy(params, epoch)
        slots[turn % WORKERS] = trial, params, epoch + 1
        if epoch == EPOCHS:
            study.tell(trial, [value, math.log(size(params))][: len(directions)])
            completed.append(params)
        elif problem != "front" and (trial.report(value, epoch) or trial.should_prune()):
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            continue
        slots[turn % WORKERS] = _ask(study, problem)
    return completed


def _ask(study: optuna.Study, problem: str) -> tuple[Any, Params, int]:
    trial = study.ask()
    kind = trial.suggest_categorical("optimizer", list(CASES)) if problem == "cases" else None
    params: Params = {"optimizer": kind} if kind else {}
    for key, span in (SHARED | CASES[kind] if kind else PLAIN).items():
        name = key if key in SHARED or not kind else f"{kind}_{key}"
        params[key] = trial.suggest_float(name, span.low, span.high, log=span.log)
    if problem == "requirement":
        trial.set_constraint("size", size(params) - LIMIT)
    return trial, params, 1


PROBLEMS: dict[str, tuple[str, Callable[[list[Params]], float]]] = {
    "cases": ("best accuracy", lambda done: max(map(final, done), default=0)),
    "requirement": (
        "best that meets it",
        lambda done: max((final(p) for p in done if size(p) <= LIMIT), default=0),
    ),
    "front": (
        "hypervolume",
        lambda done: hypervolume([(final(p), -math.log(size(p))) for p in done], (60, -4)),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--budget", type=int, default=15, help="in full trainings")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows = []
    for problem, (measure, score) in PROBLEMS.items():
        for method, search in [("auto", ours), ("optuna", optunas)]:
            scores = [score(search(problem, options.budget, seed)) for seed in range(options.seeds)]
            low, median, high = (round(each, 2) for each in statistics.quantiles(scores, n=4))
            rows.append(
                {
                    "problem": problem,
                    "measure": measure,
                    "method": method,
                    "median": median,
                    "quartiles": f"{low} to {high}",
                }
            )
    if options.json:
        print(json.dumps(rows))
    else:
        print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])


if __name__ == "__main__":
    main()
