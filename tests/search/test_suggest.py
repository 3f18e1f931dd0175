import json
import random
from dataclasses import replace

import pytest

from tests.support.cli import tune, tune_json
from tests.support.made_up_runs import MadeUp, write_run
from tests.support.simulated_workers import Simulation, make_sweep, quality
from tuner.programs.kinds import load_sweep
from tuner.search.next_entry import as_entry, entries_as_text
from tuner.search.suggest import suggest
from tuner.space.sweep import Range, SearchSpec


def after(sweep, score):
    return suggest(sweep, Simulation(sweep, lambda params, epoch: score(params)).run().history).sweep


def loaded(folder, text, name):
    (folder / "entries.json").write_text(text)
    return load_sweep(folder / "entries.json", name)[0]


@pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
def test_a_range_is_narrowed_around_the_best_and_an_idle_one_is_kept(goal, sign):
    ranges = {"lr": Range(1e-5, 10, log=True), "idle": Range(0, 8)}
    sweep = make_sweep("random", epoch=1, trials=40, goal=goal, ranges=ranges)
    following = after(sweep, lambda params: sign * quality(params))
    assert 5e-4 < following.ranges["lr"].low < 0.02 and 0.05 < following.ranges["lr"].high < 1
    assert following.ranges["idle"].low < 1 and following.ranges["idle"].high > 7
    assert quality(following.search.start[0]) > 89.5


def test_noise_alone_seldom_narrows_anything():
    sweep, draw = make_sweep("random", epoch=1, trials=20), random.Random(0)
    ranges = [after(sweep, lambda params: draw.random()).ranges["decay"] for _ in range(50)]
    assert sum(bounds.low > 0 or bounds.high < 1 for bounds in ranges) <= 8


def test_an_edge_that_wins_is_widened_within_reason():
    ranges = {
        "lr": Range(1e-4, 1e-2, log=True),
        "momentum": Range(0.5, 0.9),
        "depth": Range(1, 3, integer=True),
    }
    start = [{"lr": 1e-2, "momentum": 0.9, "depth": 1}]
    sweep = make_sweep("random", epoch=1, trials=9, ranges=ranges, start=start)
    following = after(sweep, lambda params: params["lr"] + params["momentum"] - params["depth"])
    assert following.ranges["lr"].high == 0.1
    assert 0.9 < following.ranges["momentum"].high < 1
    assert following.ranges["depth"].low == 1


def test_a_grid_loses_its_losers_and_grows_past_an_edge_or_around_the_best():
    choices = {"lr": [0.0001, 0.001, 0.01], "decay": [0.0, 0.4, 0.6], "kind": ["good", "bad"]}
    sweep = make_sweep("grid", epoch=1, choices=choices)
    following = after(sweep, lambda params: quality(params) - 50 * (params["kind"] == "bad"))
    assert following.choices["kind"] == ["good"]
    assert following.choices["lr"][-2:] == [0.01, 0.1]
    assert following.choices["decay"] == [0, 0.2, 0.4, 0.49, 0.6]


@pytest.mark.parametrize(
    "entry",
    [
        {
            "command": ["python", "train.py", "{lr}", "{{x}}"],
            "lr": {"low": 0.001, "high": 1, "log": True},
            "width": {"low": 8, "high": 512, "log": True, "step": 1},
            "version": {"text": "3.10"},
            "layers": [[1, 2]],
            "cases": [{"a": 1, "b": [[1]]}, {"a": 2}],
            "search": {"metric": "loss", "goal": "min", "trials": 9, "confirm": {"top": 2, "seeds": 4}},
            "resources": {"time": "2h", "memory": "8G", "grace_time": 90, "sbatch": ["--exclude=n7"]},
            "env": {"A": "1"},
        },
        {"model": "resnet18", "step_type": "schedule", "milestones": [3, 5], "lr_value": [0.1, 0.2]},
    ],
)
def test_a_written_entry_reads_back_as_the_same_sweep(tmp_path, entry):
    sweep = loaded(tmp_path, json.dumps({"first": entry}), "first")
    again = loaded(tmp_path, entries_as_text({"second": as_entry(sweep)}), "second")
    assert replace(again, name="first") == sweep


def test_the_command_prints_a_file_that_loads_and_keeps_the_trainers_limits(tmp_path):
    trials = [MadeUp({"dropout": rate}, [rate]) for rate in (0.1, 0.5, 0.9)]
    write_run(
        tmp_path / "out",
        trials,
        built_in=True,
        fixed={"model": "smallnet"},
        choices={"dropout": [0.1, 0.5, 0.9]},
    )
    result = tune("suggest", tmp_path / "out")
    assert "dropout" in result.stderr
    assert max(loaded(tmp_path, result.stdout, "mine_next").choices["dropout"]) < 1
    assert tune_json("suggest", tmp_path / "out")[0]["entry"] == json.loads(result.stdout)["mine_next"]


def test_the_command_says_when_there_is_nothing_to_go_by(tmp_path):
    write_run(tmp_path / "out", [MadeUp({"lr": 1}, [], "failed", "program")], choices={"lr": [1, 2]})
    assert "no trial has a val_top1" in tune("suggest", tmp_path / "out", code=2).stderr
    assert "did you mean mine?" in tune("suggest", tmp_path / "out", "--entry", "mien", code=2).stderr


def test_swept_seeds_count_by_their_mean():
    scores = {2: [80, 81, 82], 4: [70, 71, 90], 8: [60, 61, 62]}
    sweep = make_sweep("grid", epoch=1, choices={"lr": list(scores), "seed": [0, 1, 2]})
    history = Simulation(sweep, lambda params, epoch: scores[params["lr"]][params["seed"]]).run().history
    assert suggest(sweep, history).sweep.choices["lr"] == [1, 2, 4]


def test_only_the_latest_round_is_followed_and_an_own_grid_keeps_its_name(tmp_path):
    trials = [MadeUp({"lr": lr}, [lr]) for lr in (1, 2, 3)]
    write_run(tmp_path / "out", trials, name="grid", choices={"lr": [1, 2, 3]})
    for name in ("drawn", "drawn_next"):
        write_run(
            tmp_path / "out", trials, name=name, ranges={"lr": Range(1, 3)}, search=SearchSpec("random")
        )
    result = tune("suggest", tmp_path / "out")
    assert set(json.loads(result.stdout)) == {"grid", "drawn_next_next"}
    assert "grid: lr: " in result.stderr
