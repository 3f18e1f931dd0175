"""What a submission makes of the trials that its run folder has already."""

import sys

import pytest

from tuner.control.doctor.examination import examine, setup_for
from tuner.control.submission.submit import SubmitOptions


@pytest.fixture
def own(project):
    return {"command": [sys.executable, "train.py"], "epoch": 2, "env": {"STAGE": str(project.stage)}}


@pytest.mark.parametrize(("difference", "trained"), [("nothing", 0), ("data", 2), ("env", 2)])
def test_a_search_learns_only_from_the_same_work(project, own, difference, trained):
    entry = own | {"x": [0.1, 0.5], "search": {"method": "random", "trials": 2}}
    project.entries(a=entry, b=entry)
    project.run("--out", "mine", "--data", project.stage, entry="a")
    data = project.config if difference == "data" else project.stage
    env = ["--set", "env.SIZE=large"] if difference == "env" else []
    project.run("--out", "mine", "--data", data, *env, entry="b")
    assert [trial.state for trial in project.trials() if trial.sweep == "b"] == ["completed"] * trained


@pytest.mark.parametrize("search", [{}, {"method": "random", "trials": 2}])
@pytest.mark.parametrize("change", [("--data", "other"), ("--set", "env.SIZE=large")])
def test_the_trainers_sweeps_cannot_give_other_work_the_same_names(project, search, change):
    entry = {"model": "smallnet", "lr_value": [0.1, 0.2], "data": "digits", "search": search}
    project.entries(mine=entry, b=entry)
    project.freeze()
    second = ("--out", "mine", "--dry-run", *change)
    assert "has trials of the same names" in project.submit(*second, entry="b", code=2).stderr
    project.submit(*second, "--set", "dataset=Other", entry="b")


def test_waiting_looks_only_at_its_own_sweep(project, own):
    project.entries(good=own, bad=own | {"fault": "exception"})
    project.submit("--out", "mine", "--wait", entry="good")
    project.submit("--out", "mine", "--wait", entry="bad", code=1)
    project.tune("resume", "mine", "--entry", "good", "--wait")


def test_a_length_called_epochs_is_extended_too(project, own):
    del own["epoch"]
    project.entries(mine=own | {"epochs": 2, "search": {"extend": True}})
    project.run()
    assert "continue from shorter ones" in project.run("--set", "epochs=4").stderr
    assert [start["from"] for start in project.starts()] == [0, 2]


def test_the_doctor_checks_what_a_second_submit_would_run(project, own, monkeypatch):
    project.entries(mine=own)
    data = project.stage / "photos"
    data.mkdir()
    project.run("--data", data, "--image", sys.prefix)
    data.rmdir()
    (project.root / "train.py").unlink()
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TUNE_CONFIG_DIR", str(project.config))
    setup = setup_for(SubmitOptions("mine"))
    assert (setup.profile.name, setup.image) == ("bench", sys.prefix)
    found = {each.check: each for each in examine(setup, has_entry=True)}
    assert found["program"].status == "ok", "the frozen script is still there"
    assert found["data"].status == "failed" and str(data) in found["data"].detail
