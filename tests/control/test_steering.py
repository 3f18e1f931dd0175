"""Adding, stopping, promoting and notifying, with real workers."""

import json
import os
from contextlib import chdir
from unittest import mock

import tuner
from tests.support.project import assert_whole


def by_x(project):
    return {row["params"]["x"]: row for row in project.json("best", "mine", "--all")}


def test_trials_are_added_and_stopped_while_it_runs_and_repeating_changes_nothing(project):
    project.entry(x=[0.1, 0.2, 0.3], y=1, resources={"parallel": 1}, search={"where": ["x < 2"]})
    project.hold()
    project.submit()
    project.until_held()
    ids = [by_x(project)[x]["id"] for x in (0.1, 0.2)]
    for _ in range(2):
        assert "x=0.55" in project.tune("add", "mine", "x=0.55").stdout
        project.tune("stop", "mine", *ids)
    assert "break `x < 2`" in project.tune("add", "mine", "x=3", code=2).stderr
    assert "did you mean x?" in project.tune("add", "mine", "xx=1", code=2).stderr
    project.until(lambda: project.states().count("stopped") == 2)
    project.let_go()
    project.wait()
    rows = by_x(project)
    assert {x: row["state"] for x, row in rows.items()} == {
        0.1: "stopped",
        0.2: "stopped",
        0.3: "completed",
        0.55: "completed",
    }
    assert [start["params"]["x"] for start in project.starts()] == [0.1, 0.55, 0.3]
    assert [rows[x]["why"] for x in (0.2, 0.55)] == [
        "Stopped with `tune stop`.",
        "It was added with `tune add`.",
    ]
    assert [rows[x]["id"] for x in (0.1, 0.2)] == ids and rows[0.55]["id"] in project.tune(
        "status", "mine"
    ).stdout


def test_a_finished_search_is_given_more_from_python_and_then_promoted(project):
    project.entry(x={"low": 0, "high": 0.3}, search={"method": "random", "trials": 2})
    project.run()
    with chdir(project.root), mock.patch.dict(os.environ, project.env):
        for _ in range(2):
            tuner.resume("mine", trials=3)
        project.wait()
        added = tuner.add("mine", {"x": 0.5})
        project.wait()
        table = tuner.trials("mine")
        assert (len(table), table.id[0]) == (4, added) and "at random" in table.why[1]
        tuner.wait(tuner.promote("mine", {"epoch": 5}, top=2).folder)
    rows = project.json("best", "mine", "mine-promoted")
    assert [(row["rank"], row["epochs"]) for row in rows] == [(1, 5), (2, 5), (1, 3), (2, 3), (3, 3), (4, 3)]
    assert "foretold the order of 1 of 1 pair" in " ".join(
        project.tune("best", "mine-promoted").stdout.split()
    )
    assert "changes nothing" in project.tune("promote", "mine", "--set", "epoch=3", code=2).stderr


def test_two_stages_share_one_budget_and_the_user_is_told_once_at_the_very_end(project):
    told = project.stage / "told"
    notify = {
        "command": ["sh", "-c", f'echo "$TUNE_OUTCOME $TUNE_SWEEP $TUNE_WINNER_PARAMS" >> {told}; exit 1']
    }
    search = {"gpu_hours": 1, "then": {"top": 2, "set": {"epoch": 4}}, "confirm": {"top": 1, "seeds": 2}}
    project.entry(x=[0.1, 0.3, 0.5], epoch=2, search=search, notify=notify)
    said = project.submit("--wait").stdout
    assert (
        "Then the best 2 are trained again with epoch=4" in said
        and "mine_then with epoch=4: best 2 of 2" in said
    )
    later = [trial for trial in project.trials() if trial.sweep == "mine_then"]
    assert_whole(later, 4)
    assert len(later) == 4 and project.json("show", "mine")[0]["params"] == {"epoch": 4, "x": 0.5}
    outcome, name, params = project.until(lambda: told.exists() and told.read_text()).split(" ", 2)
    assert (outcome, name, json.loads(params)) == ("finished", "mine_then", {"epoch": 4, "x": 0.5})
    assert "Nothing is left to run" in project.submit().stdout
    assert len(project.starts()) == 7 and told.read_text().count("\n") == 1


def test_a_library_that_vanishes_halts_the_sweep_and_the_user_is_told(project):
    script, told = project.root / "train.py", project.stage / "told"
    script.write_text(script.read_text().replace("\nfail()", "\nif params['x'] > 0.01:\n    import vanished"))
    notify = {"command": ["sh", "-c", f'echo "$TUNE_MESSAGE" >> {told}']}
    project.entry(x=[n / 100 for n in range(60)], resources={"parallel": 1}, notify=notify)
    project.run()
    assert (project.states().count("completed"), project.states().count("failed")) == (2, 5)
    assert "mine halted: 5 trials in a row failed alike" in project.until(
        lambda: told.exists() and told.read_text()
    )
    status = project.tune("status", "mine").stdout
    assert "No module named 'vanished'" in status and "tune resume mine" in status and "Disk" in status


def test_submit_says_what_it_learns_from_and_what_not(project):
    project.entry(x=[0.1, 0.4, 0.5, 0.9], y=1)
    project.run()
    base = json.loads((project.root / "models" / "parameters.json").read_text())["mine"] | {
        "x": {"low": 0, "high": 1}
    }

    def said(*arguments, code=0, **changes):
        project.entries(next=base | changes)
        return " ".join(project.submit("--dry-run", *arguments, entry="next", code=code).stderr.split())

    assert "Learns from mine (4 trials), and repeats none" in said("--out", "mine")
    assert "and learns no more from it, since its y is 1, not 2" in said("--out", "mine", y=2)
    assert "Does not learn from mine: its y is 1, not 2" in said(
        "--out", "mine", y=2, search={"method": "tpe"}
    )
    assert "with the best x of mine (4 trials)" in said(search={"from": ["runs/mine"], "metric": "val_loss"})
    assert "it did not vary z" in said(search={"from": ["mine"]}, x=1, z={"low": 0, "high": 1})
    assert "search.from: " in said(search={"from": ["nowhere"]}, code=2)


def test_an_added_trial_stays_in_its_case_and_is_not_taken_for_another(project):
    cases = [{"opt": "adam"}, {"opt": "sgd", "momentum": {"low": 0, "high": 1}}]
    search = {"method": "random", "trials": 3, "start": [{"opt": "adam", "x": 0.5}]}
    project.entry(cases=cases, x={"low": 0, "high": 1}, epoch=1, search=search)
    project.run()
    for values in (["momentum=0.77"], ["opt=sgd", "x=0.3", "momentum=0.11"], ["x=0.3"]):
        project.tune("add", "mine", *values)
        project.wait()
    added = [start["params"] for start in project.starts()[3:]]
    assert [each["opt"] for each in added] == ["sgd", "sgd", "adam"]
    assert "--trials is the total" not in project.tune("resume", "mine", "--trials", 4).stderr
    assert len(project.wait().trials) == 7


def test_promoting_after_two_stages_goes_on_from_the_second(project):
    project.entry(x=[0.1, 0.5], y=0, epoch=1, search={"then": {"top": 1, "set": {"y": 1}}})
    project.submit("--wait")
    assert "0.5" in project.tune("best", "mine", "--where", "sweep=mine_then").stdout
    project.tune("promote", "mine", "--set", "epoch=2", "--wait")
    assert [row["params"] for row in project.json("best", "mine-promoted")] == [
        {"epoch": 2, "x": 0.5, "y": 1}
    ]
