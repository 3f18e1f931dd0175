"""`search.over`, from the entry to the winner, run by real workers."""

import json
import os
import signal
import sys
from collections import Counter

import pytest

from tuner.cluster.workstation.backend import pid_of
from tuner.search.confirm import best_configurations
from tuner.store.sweeps.history import history

# Fold 1 is easy. x = 0.1 is lucky on fold 0, and x = 0.4 diverges on fold 2. So x = 0.5 is the best.
SCRIPT = """
import argparse, json, os, time

parser = argparse.ArgumentParser()
for name in ("x", "fold", "seed", "epoch", "shard"):
    parser.add_argument("--" + name, type=float, default=0)
given = parser.parse_args()
with open(os.environ["STAGE"] + "/starts", "a") as file:
    print(json.dumps(vars(given) | {"pid": os.getpid()}), file=file)
while given.fold == 1 and os.path.exists(os.environ["STAGE"] + "/hold"):
    time.sleep(0.05)
score = 50 - 10 * abs(given.x - 0.5) + 30 * (given.fold == 1) + 6 * ((given.x, given.fold) == (0.1, 0))
score = float("nan") if (given.x, given.fold) == (0.4, 2) else score + 3 * (given.x == 0.4)
with open(os.environ["TUNE_METRICS"], "a") as file:
    print(json.dumps({"epoch": given.epoch, "val_top1": score + given.seed / 1000}), file=file)
"""
FOLDS, FLAGS = {"fold": [0, 1, 2]}, {"args": "flags"}


@pytest.fixture
def project(project):
    (project.root / "train.py").write_text(SCRIPT)
    return project


def winner(project, name="mine"):
    snapshot = project.snapshot()
    trial, value = best_configurations(snapshot.sweeps[name].sweep, history(snapshot, name))[0]
    return trial.params["x"], pytest.approx(value)


def test_the_winner_has_had_every_fold_once_although_a_worker_was_killed(project):
    shard = {"formula": "fold + 10"}
    project.entry(
        program=FLAGS,
        x=[0.1, 0.4, 0.5, 0.9],
        epoch=1,
        shard=shard,
        search={"over": FOLDS},
        resources={"parallel": 2},
    )
    project.hold()
    assert "4 configurations" in project.submit().stdout
    project.until(lambda: any(start["fold"] == 1 for start in project.starts()), 100)
    victim = next(t for t in project.trials() if t.state == "running" and t.params["fold"] == 1)
    os.kill(pid_of(victim.owner), signal.SIGKILL)
    project.until(lambda: any(t.id == victim.id and t.attempts == 2 for t in project.trials()))
    project.let_go()
    trials = project.wait().trials
    assert winner(project) == (0.5, 60)
    assert set(Counter((t.params["x"], t.params["fold"]) for t in trials).values()) == {1}
    assert all(start["shard"] == start["fold"] + 10 for start in project.starts())
    assert all(trial.attempts == 1 for trial in trials if trial.id != victim.id)

    suggested = json.loads(project.tune("suggest", "mine").stdout)["mine"]
    assert suggested["search"]["over"] == FOLDS and "fold" not in suggested
    refused = project.tune("resume", "mine", "--gpu-hours", "1e-6", code=2)
    assert "3 runs that search.over asks" in refused.stderr


def test_each_stage_races_and_the_last_is_confirmed_on_fresh_seeds(project):
    search = {"over": {"seed": 2}, "baseline": {"x": 0.8}, "then": {"top": 1, "set": {"epoch": 2}}}
    cases = [{"x": 0.5, "shard": 1}, {"x": 0.9, "shard": 2}]
    search["baseline"] |= {"shard": 1}
    project.entry(
        program=FLAGS, cases=cases, seed=7, epoch=1, search=search | {"confirm": {"top": 1, "seeds": 2}}
    )
    project.run()
    assert winner(project, "mine_then") == (0.5, 50.0075)
    last = sorted((start["x"], start["seed"]) for start in project.starts() if start["epoch"] == 2)
    assert last == [(x, seed) for x in (0.5, 0.8) for seed in (7, 8, 1001, 1002)]


def test_a_budget_too_small_for_one_set_of_runs_queues_nothing(project):
    project.entry(x=[0.1, 0.5], search={"over": {"seed": 5}, "gpu_hours": 0.001})
    refused = project.submit(code=2)
    assert "raise it, or average over fewer" in refused.stderr
    assert not project.out.exists()


@pytest.mark.parametrize("over", [{"seed": 3}, FOLDS])
def test_a_key_that_does_not_reach_the_program_halts_the_sweep(project, over):
    command = [sys.executable, "train.py", "--x={x}", "--epoch={epoch}"]
    project.entry(command=command, x=[0.1, 0.5], resources={"parallel": 1}, epoch=1, search={"over": over})
    project.run()
    assert project.snapshot().sweeps["mine"].state == "halted"
    assert f"{next(iter(over))} is searched, but nothing passes it" in project.trials()[0].detail
