"""Stages on a real Slurm: the manual's example of `search.then`, scaled down, and `search.scales`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.project import assert_whole, until_queue_is_empty

pytestmark = pytest.mark.slurm

PAGE = (Path(__file__).parents[2] / "docs" / "search-options.md").read_text()


def test_from_one_submit_to_the_confirmed_winner_of_the_second_stage(project):
    [entry] = json.loads("{" + re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)[-1] + "}").values()
    entry |= {"model": "smallnet", "epoch": 3, "batch_size": [64, 1024], "subset": 0.5}
    entry["search"] |= {"trials": 4, "from": [], "require": ["images_per_second >= 1", "peak_memory_mb > 1"]}
    entry["search"] |= {
        "then": {"top": 1, "set": {"epoch": 4, "subset": 1}},
        "confirm": {"top": 1, "seeds": 2},
    }
    entry["search"]["baseline"] |= {"batch_size": 64}
    project.entries(mine=entry | {"resources": {"parallel": 2}})
    said = " ".join(project.submit("--data", "digits", "--wait").stdout.split())

    winner, *rest = project.json("best", "mine")
    assert (winner["sweep"], winner["epochs"], winner["params"]["subset"]) == ("mine_then", 4, 1)
    assert winner["seeds"] == 2 and "gain" in winner and "baseline" in said
    assert project.json("show", "mine")[0]["id"] == winner["id"]
    trials = project.trials()
    assert all(trial.params["batch_size"] / trial.params["accumulate"] <= 512 for trial in trials)
    assert {trial.sweep for trial in trials if trial.confirms} == {"mine_then"}
    assert {row["group"] for row in rest if row["sweep"] == "mine"}.isdisjoint([winner["group"]])


def test_three_scales_follow_each_other_through_a_kill_where_jobs_cannot_submit(site):
    project = site({"can_submit": False})
    scales = [
        {"set": {"hold_at": 9}, "trials": 2},
        {"set": {"hold_at": 1}, "trials": 1},
        {"set": {"hold_at": 20}, "trials": 1, "resources": {"gpus": 2}},
    ]
    resources = {"gpus": 1, "parallel": 1, "chain": 2}
    project.entry(x={"low": 0, "high": 1}, epoch=2, search={"scales": scales}, resources=resources)
    project.hold()
    project.submit()
    [held] = project.until(lambda: [t for t in project.trials() if t.sweep == "mine_scale2" and t.epochs])
    project.slurm.run("scancel", "--signal=KILL", "--full", held.owner.job)
    project.until(lambda: len(project.starts()) == 4)
    project.let_go()
    project.until(lambda: len(project.snapshot().sweeps) == 3)
    assert_whole(project.wait().trials, 2)
    starts = [(start["params"]["hold_at"], start["env"]["WORLD_SIZE"]) for start in project.starts()]
    assert starts == [(9, "1")] * 2 + [(1, "1")] * 2 + [(20, "2")] * 2
    until_queue_is_empty(project)
