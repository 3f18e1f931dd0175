"""Searches that decide as they go, run by real workers."""

import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.project import assert_whole
from tuner.cluster.observing import observe

RANGE = {"low": 0.0, "high": 1.0}


def restarts(project):
    return [start for start in project.starts() if start["from"]]


def test_asha_pauses_and_promotes_from_checkpoints(project):
    xs = [0.45, 0.5, 0.48, 0.1, 0.2, 0.3, 0.9, 0.8, 0.7]
    project.entry(x=xs, epoch=9, pace=0.3, search={"stopping": "asha"}, resources={"parallel": 1})
    project.run()
    trials = {trial.params["x"]: trial for trial in project.trials()}
    assert_whole([trials[0.5]], 9)
    assert trials[0.1].state == "stopped"
    assert sum(trial.epochs for trial in trials.values()) < 0.7 * 81
    assert restarts(project)
    assert max(Counter(s["params"]["x"] for s in project.starts() if not s["from"]).values()) == 1


def test_a_program_that_ignores_the_stop_file_is_stopped_but_never_paused(project):
    search = {"stopping": "asha"}
    project.entry(
        x=[0.5, 0.3, 0.2, 0.1], epoch=27, pace=0.15, fault="deaf", search=search, resources={"parallel": 1}
    )
    project.run()
    best, _, *others = project.trials()  # stopping waits until there are three to compare
    assert_whole([best], 27)
    assert {trial.state for trial in others} == {"stopped"}
    assert all(trial.epochs < 27 for trial in others)
    assert not restarts(project)


@pytest.mark.parametrize("method", ["random", "tpe", "auto"])
def test_a_search_proposes_nothing_twice_and_goes_on_when_its_budget_is_raised(project, method):
    search = {"method": method, "trials": 6, "metric": "val_loss", "goal": "min"}
    project.entry(x=RANGE, search=search, resources={"parallel": 3})
    project.run()
    assert len(project.trials()) == 6
    project.run("--set", "search.trials=9")
    fresh = [start["params"]["x"] for start in project.starts() if not start["from"]]
    assert len(fresh) == len(set(fresh)) == 9
    assert project.json("best", "mine")[0]["params"]["x"] == min(fresh, key=lambda x: abs(x - 0.5))


def test_a_search_outlives_the_shell_that_submitted_it(project):
    project.entry(x=RANGE, search={"method": "random", "trials": 3}, resources={"parallel": 1})
    project.hold()
    log_out = ["bash", "-c", '"$@" && kill -HUP 0', "bash", sys.executable, "-m", "tuner", "submit", "mine"]
    shell = subprocess.run(
        [*log_out, "--cluster", "bench"],
        cwd=project.root,
        env=os.environ | project.env,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    )
    assert shell.returncode == -signal.SIGHUP
    project.let_go()
    assert [trial.state for trial in project.wait().trials] == ["completed"] * 3


def test_a_budget_of_gpu_hours_ends_the_search(project):
    budget = 15 / 3600
    search = {"method": "random", "gpu_hours": budget}
    project.entry(x=RANGE, pace=0.4, search=search, resources={"gpus": 1, "parallel": 2})
    assert "It costs at most" in project.run().stdout
    trials = project.trials()
    assert "completed" in project.states()
    # The last trials take a moment to notice and save.
    assert 0.3 * budget < sum(trial.gpu_hours for trial in trials) < 1.5 * budget


def test_confirm_repeats_the_best_on_fresh_seeds(project):
    project.entry(x=[0.1, 0.4, 0.5])
    project.run()
    project.tune("confirm", "mine", "--top", 2, "--seeds", 2, "--wait")
    repeats = [trial for trial in project.trials() if trial.confirms]
    assert sorted(trial.params["x"] for trial in repeats) == [0.4, 0.4, 0.5, 0.5]
    assert len({(trial.params["x"], trial.params["seed"]) for trial in repeats}) == 4
    assert "Nothing is left" in project.tune("confirm", "mine", "--top", 2, "--seeds", 2).stdout


@pytest.mark.parametrize(
    ("x", "search"), [([0.1, 0.2, 0.3, 0.4], {}), (RANGE, {"method": "random", "trials": 4})]
)
def test_confirm_does_not_open_a_cancelled_search_again(project, x, search):
    project.entry(x=x, search=search, resources={"parallel": 1})
    project.hold()
    project.submit()
    project.until_held()
    project.tune("cancel", "mine")
    project.let_go()
    said = project.tune("confirm", "mine", "--top", 1, "--seeds", 2, "--wait").stdout
    assert "confirming the best 1" in said
    assert len({start["params"]["x"] for start in project.starts()}) == 1
    assert project.states().count("completed") == 3
    # As if the last worker had been killed before it could record the end.
    max(project.out.rglob("finished.json")).unlink()
    project.until(lambda: observe(project.out).sweeps["mine"].state != "active")
    assert observe(project.out).sweeps["mine"].state == "finished"
    project.tune("resume", "mine", "--wait")
    assert len({start["params"]["x"] for start in project.starts()}) == 4


def test_a_budget_that_blocks_confirmation_says_so(project):
    project.entry(x=[0.4, 0.5])
    project.run()
    assert (
        "left 4 of the confirmations"
        in project.tune("confirm", "mine", "--top", 2, "--seeds", 2, "--gpu-hours", 1e-6).stderr
    )
    assert "--gpu-hours" in project.tune("status", "mine").stdout


def test_a_search_whose_trials_all_crash_halts_after_five(project):
    project.entry(
        x=RANGE, fault="exception", search={"method": "random", "trials": 20}, resources={"parallel": 1}
    )
    project.run()
    assert project.states() == ["failed"] * 5
    assert project.snapshot().sweeps["mine"].state == "halted"
