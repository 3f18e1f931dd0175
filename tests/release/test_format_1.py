"""A run folder written by the first release. Every later one must open it, and go on with it."""

import shutil
from pathlib import Path

import pytest

from tests.support.project import Project, assert_whole


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run-1", project.out, symlinks=True)
    yield project
    project.close()


def test_it_opens_whole(project):
    rows = project.json("status", "mine")
    trials = {row["params"]["x"]: row for row in rows if not row["confirms"]}
    assert {x: (row["state"], row["cause"], row["attempts"]) for x, row in trials.items()} == {
        0.5: ("completed", None, 1),
        0.2: ("completed", None, 1),
        0.1: ("diverged", None, 1),
        0.3: ("failed", "program", 1),
        0.4: ("cancelled", None, 2),
        0.6: ("cancelled", None, 0),
    }
    assert trials[0.4]["gpu_hours"] > 0
    winner = project.json("best", "mine")[0]
    assert (winner["params"]["x"], winner["value"], winner["seeds"]) == (0.5, 75.0, 2)


def test_its_cancelled_trials_continue_from_their_checkpoints(project):
    project.entry(x=[0.4, 0.6], fault="none")
    project.run("--keep-results")
    assert_whole([trial for trial in project.trials() if trial.params["x"] in (0.4, 0.6)], 3)
    assert sorted((start["params"]["x"], start["from"]) for start in project.starts()) == [(0.4, 2), (0.6, 0)]
