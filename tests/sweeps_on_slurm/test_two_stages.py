"""The manual's example of everything that can be said, scaled down, with the built-in trainer."""

import json
import re
from pathlib import Path

import pytest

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
