import json
import math
import os
import random
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.replay.engine import Replay, median_cost
from benchmarks.replay.searchers import make_searcher
from benchmarks.replay.tasks import Recording, Task, load_tasks
from tests.support.simulated_workers import quality

SPACE = {
    "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "decay": {"type": "float", "low": 0, "high": 1, "log": False},
    "kind": {"type": "categorical", "choices": ["None", "b"]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, draw, rows = tmp_path_factory.mktemp("curves"), random.Random(0), []
    for number in range(300):
        params = {"lr": 10 ** draw.uniform(-4, 0), "decay": draw.random(), "kind": draw.choice(["None", "b"])}
        diverged = params["lr"] > 0.3
        for epoch in range(1, 4 if diverged else 13):
            accuracy = math.nan if diverged and epoch == 3 else quality(params) / 100 * (1 - 0.5 / epoch)
            rows.append(
                {
                    "config_id": number,
                    **params,
                    "epoch": epoch,
                    "val_accuracy": accuracy,
                    "diverged": int(diverged),
                }
            )
    pd.DataFrame(rows).to_csv(folder / "toy.csv.gz", index=False)
    (folder / "toy.space.json").write_text(json.dumps({"space": SPACE}))
    return folder


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks.search", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_the_command_prints_a_row_for_each_method_and_auto_beats_random(folder, tmp_path):
    result = benchmark(folder, "--seeds", 5, "--json", "--jobs", 1, "--plot", tmp_path / "plot.png")
    rows = json.loads(result.stdout)
    assert [(row["task"], row["method"]) for row in rows] == [
        ("toy", method) for method in ("random", "optuna", "asha", "tpe", "auto")
    ]
    assert rows[-1]["cost"] < rows[0]["cost"] / 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_without_tasks_is_refused(tmp_path):
    result = benchmark(tmp_path)
    assert result.returncode == 2 and "NAME.space.json" in result.stderr


def test_every_workers_epochs_are_paid_for():
    runs = [Recording({"lr": 10**-power}, [0.1 * power] * 5, False) for power in range(4)]
    task = Task("four", {"lr": SPACE["lr"]}, runs)
    assert median_cost([Replay(task, make_searcher("random", task, 0))]) == 4


@pytest.mark.parametrize("seeds", [4, 5])
def test_cutting_the_slow_seeds_short_leaves_the_median_exact(folder, seeds):
    [task] = load_tasks(folder)
    short, whole = ([Replay(task, make_searcher("asha", task, n)) for n in range(seeds)] for _ in range(2))
    assert median_cost(short) == statistics.median(median_cost([replay]) for replay in whole)


def test_a_search_cannot_see_that_a_run_is_going_to_diverge(folder):
    [task] = load_tasks(folder)
    task = replace(task, runs=[run for run in task.runs if not run.diverges])
    doomed = replace(task, runs=[replace(run, diverges=n > 0) for n, run in enumerate(task.runs)])
    replays = [Replay(each, make_searcher("auto", each, 0)) for each in (task, doomed)]
    while not replays[0].finished:
        assert replays[0].epochs == replays[1].epochs
        for replay in replays:
            replay.tick()
    assert len(replays[0].epochs) > 8


@pytest.mark.skipif("TUNE_TEST_DATA" not in os.environ, reason="TUNE_TEST_DATA names no folder of real data")
def test_random_costs_what_chance_predicts_on_recorded_curves():
    task = min(load_tasks(Path(os.environ["TUNE_TEST_DATA"]) / "curves"), key=lambda task: len(task.runs))
    cost = median_cost([Replay(task, make_searcher("random", task, seed)) for seed in range(21)])
    assert 30 < cost < 110  # one draw in a hundred succeeds, so the median is near 69
