import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.replay.engine import Replay, Setting
from benchmarks.replay.runs import Run
from benchmarks.replay.summary import rows_of
from benchmarks.replay.tasks import Recording, Task, load_tasks
from benchmarks.replay.variants import ABLATIONS, PRIORS
from tests.support.simulated_workers import quality

SPACE = {
    "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "decay": {"type": "float", "low": 0, "high": 1, "log": False},
    "kind": {"type": "categorical", "choices": ["None", "b"]},
}
FREE = Setting(restart=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, draw, rows = tmp_path_factory.mktemp("curves"), random.Random(0), []
    for number in range(300):
        params = {"lr": 10 ** draw.uniform(-4, 0), "decay": draw.random(), "kind": draw.choice(["None", "b"])}
        diverged = params["lr"] > 0.3
        for epoch in range(1, 4 if diverged else 13):
            accuracy = math.nan if diverged and epoch == 3 else quality(params) / 100 * (1 - 0.5 / epoch)
            facts = {"epoch": epoch, "val_accuracy": accuracy, "diverged": int(diverged)}
            rows.append({"config_id": number} | params | facts)
    pd.DataFrame(rows).to_csv(folder / "toy.csv.gz", index=False)
    (folder / "toy.space.json").write_text(json.dumps({"space": SPACE, "family": "toys"}))
    return folder


def benchmark(*arguments, name="search"):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_the_command_gives_figures_by_task_and_family_and_remembers_them(folder, tmp_path):
    cache = tmp_path / "cache"
    arguments = [folder, "--seeds", 5, "--json", "--jobs", 1, "--cache", cache]
    rows = json.loads(benchmark(*arguments, "--plot", tmp_path / "plot.png").stdout)
    assert [(row["task"], row["method"]) for row in rows] == [
        (task, method) for method in ("random", "optuna", "asha", "auto") for task in ("toy", "toys", "all")
    ]
    assert rows[-1]["low"] <= rows[-1]["cost"] < rows[0]["cost"] / 3 and rows[0]["ratio"] > 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    remembered = cache.read_text()
    assert json.loads(benchmark(*arguments).stdout) == rows and cache.read_text() == remembered


def test_the_noise_benchmark_scores_each_methods_winner_on_seeds_that_it_did_not_see(folder, tmp_path):
    table = pd.read_csv(folder / "toy.csv.gz", keep_default_na=False, na_values=[""])
    draw = np.random.default_rng(0)
    seeds = [
        table.assign(seed=n, val_accuracy=table.val_accuracy + draw.normal(0, 0.02, len(table)))
        for n in range(10)
    ]
    pd.concat(seeds).to_csv(tmp_path / "toy.csv.gz", index=False)
    shutil.copy(folder / "toy.space.json", tmp_path)
    arguments = ["--budgets", 20, "--seeds", 2, "--json", "--jobs", 1, "--cache", tmp_path / "cache"]
    rows = json.loads(benchmark(tmp_path, *arguments, name="noise").stdout)
    regrets = {row["method"]: row["regret"] for row in rows if (row["task"], row["budget"]) == ("toy", 20)}
    assert list(regrets) == ["confirm", "over", "optuna"] and regrets["over"] < min(0.2, regrets["optuna"])
    assert "a column named seed" in benchmark(folder, name="noise").stderr
    assert load_tasks(tmp_path)[0].full_training == load_tasks(folder)[0].full_training


def test_a_folder_without_tasks_is_refused(tmp_path):
    result = benchmark(tmp_path)
    assert result.returncode == 2 and "NAME.space.json" in result.stderr


@pytest.mark.parametrize(("restart", "cost"), [(0, 4), (0.02, 4.08)])
def test_every_workers_epochs_and_restarts_are_paid_for(restart, cost):
    runs = [Recording({"lr": 10**-power}, [0.1 * power] * 5, False) for power in range(4)]
    task = Task("four", {"lr": SPACE["lr"]}, runs)
    assert Run(task, "random", Setting(restart=restart), 0).measure() == pytest.approx(cost)


def test_a_run_that_never_finds_the_winner_is_counted(folder):
    [task] = load_tasks(folder)
    runs = [Run(task, "random", Setting(give_up=3), seed) for seed in range(3)]
    row = next(rows_of([(run, run.measure()) for run in runs]))
    assert (row["never"], row["cost"]) == (3, 3)


def test_a_larger_budget_names_a_better_winner(folder):
    [task] = load_tasks(folder)
    small, large = (
        statistics.fmean(Run(task, "auto", Setting(budget=budget), seed).measure() for seed in range(3))
        for budget in (2, 15)
    )
    assert large < min(small, 1)


@pytest.mark.parametrize("method", [*PRIORS, *ABLATIONS])
def test_each_variant_is_another_search(folder, method):
    [task] = load_tasks(folder)
    own, plain = (
        [Run(task, name, FREE, seed, [task]).measure() for seed in range(3)] for name in (method, "auto")
    )
    assert None not in own and own != plain


def test_a_search_cannot_see_that_a_run_is_going_to_diverge(folder):
    [task] = load_tasks(folder)
    task = replace(task, runs=[run for run in task.runs if not run.diverges])
    doomed = replace(task, runs=[replace(run, diverges=n > 0) for n, run in enumerate(task.runs)])
    searchers = [Run(each, "auto", FREE, 0).searcher() for each in (task, doomed)]
    replays = [Replay(each, searcher, FREE) for each, searcher in zip((task, doomed), searchers, strict=True)]
    while not replays[0].completed:
        assert searchers[0].history == searchers[1].history
        for replay in replays:
            replay.advance()
    assert len(searchers[0].history) > 8


@pytest.mark.skipif("TUNE_TEST_DATA" not in os.environ, reason="TUNE_TEST_DATA names no folder of real data")
def test_random_costs_what_chance_predicts_on_recorded_curves():
    task = min(load_tasks(Path(os.environ["TUNE_TEST_DATA"]) / "curves"), key=lambda task: len(task.runs))
    cost = statistics.median(Run(task, "random", FREE, seed).measure() or 100 for seed in range(21))
    assert 30 < cost < 100  # one draw in a hundred succeeds, so the median is near 69
