"""A sweep outlives the release that submitted it: today's commands steer it, and its frozen worker trains."""

import pytest

from tests.support.slurm import wait_until

ENTRIES = {
    "grid": {"x": [0.1, 0.2, 0.5, 0.7]},
    "auto": {"x": {"low": 0, "high": 1}, "search": {"method": "auto", "trials": 4, "start": [{"x": 0.5}]}},
}


def modules(package):
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}


def assert_only_the_release_is_frozen(project, released_code):
    assert [folder.name for folder in project.sweep.glob("code-*")] == ["code-1"]
    assert modules(project.sweep / "code-1/tune/tuner") == modules(released_code / "tuner")


def assert_started_by_the_frozen_worker(project, starts):
    worker = str(project.sweep / "code-1/tune/tune_worker.py")
    assert starts
    for start in starts:
        assert any(worker in parent["argv"] for parent in start["parents"]), start["parents"]


def leave_half_done(project, released, today):
    """The second trial is cancelled after its first epoch. Returns its values."""
    (project.stage / "hold").write_text("2")
    released("submit", "mine", "--cluster", "workstation")
    wait_until((project.stage / "held").exists, "the second trial")
    interrupted = project.starts()[1]["params"]
    running = [row for row in today.json("status", "mine") if row["state"] == "running"]
    assert [row["params"]["x"] for row in running] == [interrupted["x"]]
    released("cancel", "mine")
    assert len(project.starts()) == 2
    return interrupted


@pytest.mark.parametrize("method", ENTRIES)
def test_a_users_command_is_resumed_confirmed_and_reported(method, project, released, released_code, today):
    project.entry(**ENTRIES[method])
    interrupted = leave_half_done(project, released, today)
    states = {row["params"]["x"]: row["state"] for row in today.json("status", "mine")}
    assert states[interrupted["x"]] in ("cancelled", "paused")

    today("resume", "mine", "--wait")
    trials = today.json("status", "mine")
    assert len(trials) == 4
    assert {row["state"] for row in trials} <= {"completed", "paused", "stopped"}
    begun = [start["params"]["x"] for start in project.starts() if start["from"] == 0]
    assert sorted(begun) == sorted(row["params"]["x"] for row in trials), "each begins exactly once"
    if method == "grid":
        assert {row["state"] for row in trials} == {"completed"}
        assert (project.starts()[2]["params"], project.starts()[2]["from"]) == (interrupted, 1)

    today("confirm", "mine", "--top", 1, "--seeds", 2, "--wait")
    repeats = [start["params"] for start in project.starts() if "seed" in start["params"]]
    assert [(params["x"], params["seed"]) for params in repeats] == [(0.5, 1001), (0.5, 1002)]

    winner = today.json("best", "mine")[0]
    assert (winner["params"]["x"], winner["value"], winner["seeds"]) == (0.5, 75, 2)
    today("report", "mine")
    assert "75.00" in (project.out / "report.html").read_text()
    assert_started_by_the_frozen_worker(project, project.starts()[2:])
    assert_only_the_release_is_frozen(project, released_code)


def test_a_search_is_submitted_again_with_a_larger_budget(project, released, released_code, today):
    space = {"x": {"low": 0, "high": 1}}
    project.entry(**space, search={"method": "random", "stopping": "none", "trials": 2})
    leave_half_done(project, released, today)

    project.entry(**space, search={"method": "random", "stopping": "none", "trials": 3})
    today("submit", "mine", "--wait")
    assert [row["state"] for row in today.json("status", "mine")] == ["completed"] * 3
    assert [start["from"] for start in project.starts()] == [0, 0, 1, 0]
    assert_started_by_the_frozen_worker(project, project.starts()[2:])
    assert_only_the_release_is_frozen(project, released_code)


def test_the_frozen_trainer_takes_the_settings_that_today_plans(project, released, released_code, today):
    """The released trainer refuses a setting that it does not know, so a new default must not reach it."""
    entry = {"model": "smallnet", "data": "digits", "epoch": 1, "resources": {"gpus": 0, "parallel": 1}}
    project.write("models/parameters.json", {"mine": entry | {"lr_value": 0.1}})
    released("submit", "mine", "--cluster", "workstation", "--wait")

    project.write("models/parameters.json", {"mine": entry | {"lr_value": [0.1, 1e-6]}})
    today("submit", "mine", "--wait")
    today("confirm", "mine", "--top", 1, "--seeds", 2, "--wait")

    trials = today.json("status", "mine")
    assert [(row["state"], row["attempts"]) for row in trials] == [("completed", 1)] * 4
    winner = today.json("best", "mine")[0]
    assert (winner["params"]["lr_value"], winner["seeds"]) == (0.1, 2)
    assert_only_the_release_is_frozen(project, released_code)
