"""Cancelling, resuming, lengthening, cleaning, and Ctrl-C."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from unittest import mock

import pytest

from tests.support.made_up_runs import FAR_WORKER
from tests.support.project import assert_whole
from tuner.cluster.observing import observe
from tuner.cluster.workstation import backend as workstation
from tuner.control.submission.submit import SubmitOptions, submit
from tuner.store.paths import is_run_folder
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.trial import Trial


def test_cancel_saves_and_resume_continues(project):
    project.entry(x=[0.1, 0.2, 0.3], resources={"parallel": 1})
    project.hold()
    project.submit()
    project.until_held()
    assert "1 running trial stopped" in project.tune("cancel", "mine").stdout
    assert [row["state"] for row in project.json("status", "mine")] == ["cancelled"] * 3

    project.let_go()
    project.tune("resume", "mine", "--wait")
    assert_whole(project.trials(), 3)
    assert [start["from"] for start in project.starts()] == [1 if n == 1 else 0 for n in range(4)]
    assert "finished already" in project.tune("cancel", "mine").stdout


def test_narrowing_an_entry_after_a_cancel_leaves_the_rest_cancelled(project):
    project.entry(x=[0.1, 0.2, 0.3])
    project.freeze()
    project.tune("cancel", "mine")
    project.run("--set", "x=0.2")
    assert project.states() == ["cancelled", "cancelled", "completed"]
    project.run()
    assert project.states() == ["completed"] * 3


def test_trials_added_while_the_sweep_runs_are_picked_up(project):
    project.entry(x=0.1, resources={"parallel": 1})
    project.hold()
    project.submit()
    project.until_held()
    project.submit("--set", "x=0.2", "--new-code")
    project.let_go()
    assert_whole(project.wait().trials, 3)
    assert ["code-2" in start["env"]["PYTHONPATH"] for start in project.starts()] == [False, True]


@pytest.mark.parametrize(("extend", "start"), [(True, 3), (False, 0)])
def test_raising_epoch_continues_where_the_program_allows_it(project, extend, start):
    project.entry(x=0.1, search={"extend": extend})
    project.run()
    assert ("continue from shorter" if extend else "start afresh") in project.run("--set", "epoch=5").stderr
    short, long = project.trials()
    assert_whole([long], 5)
    assert project.starts()[-1]["from"] == start
    assert (Trial(project.out / short.id).checkpoint_folder() / "state").read_text() == "3"


def test_clean_asks_first_and_keeps_the_best(project):
    project.entry(x=[0.1, 0.5, 0.8])
    project.run()
    before = project.json("best", "mine")

    def kept():
        return [t.params["x"] for t in project.trials() if Trial(project.out / t.id).checkpoint_folder()]

    listing = project.tune("clean", "mine").stdout
    assert "x=0.1" in listing
    assert "Nothing was deleted" in listing
    assert kept() == [0.1, 0.5, 0.8]
    project.tune("clean", "mine", stdin="y\n")
    assert kept() == [0.5]
    assert project.json("best", "mine") == before


def test_logs_follow_a_trial_into_its_next_job_and_end_with_it(project):
    project.entry(x=0.1)
    project.hold()
    project.submit()
    [trial] = project.until_held()
    argv = [sys.executable, "-m", "tuner", "logs", project.out, "--follow"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline().startswith("==>")
        os.kill(workstation.pid_of(trial.owner), signal.SIGKILL)
        project.until_held(attempt=2)
        project.let_go()
        printed, _ = follower.communicate(timeout=120)
    assert "starts after epoch 1" in printed


def test_a_copied_folder_goes_on_by_itself(project):
    project.entry(x=0.1)
    project.freeze()
    original, project.out = project.out, project.out.with_name("copy")
    shutil.copytree(original, project.out, symlinks=True)
    project.run("--out", "copy")
    assert project.states() == ["completed"]
    assert [trial.state for trial in observe(original).trials] == ["pending"]


def test_trials_left_running_elsewhere_are_taken_over_only_on_the_users_word(project):
    project.entry(x=0.1)
    project.freeze()
    folder = SweepFolder.named(project.out, "mine")
    [spec] = folder.specs()
    Trial(project.out / spec.id).claim(
        spec, 1, FAR_WORKER, "mine", 1, fingerprint=folder.version().fingerprint
    )
    assert "--take-over" in project.tune("status", "mine").stdout
    assert "--take-over" in project.tune("resume", "mine").stderr
    assert project.states() == ["running"]
    project.tune("resume", "mine", "--take-over", "--wait")
    assert_whole(project.trials(), 3)


@pytest.mark.parametrize("command", ["cancel", "resume", "confirm", "clean", "logs"])
def test_a_mistyped_folder_gets_the_nearest_name(project, command):
    project.entry(x=0.1)
    project.freeze()
    assert "did you mean mine?" in project.tune(command, "mien", code=2).stderr


def test_ctrl_c_before_any_file_operation_of_submit_leaves_a_folder_that_can_go_on(project):
    project.entry(x=[0.1, 0.2])
    countdown = [-1]

    def interrupt(event, arguments):
        changes = event in ("os.mkdir", "os.rename", "os.symlink") or (
            event == "open" and "w" in str(arguments[1])
        )
        # The hundreds of files of tune's own copy are all the same case.
        if changes and countdown[0] >= 0 and "/tune/tuner/" not in str(arguments[0]):
            countdown[0] -= 1
            if countdown[0] < 0:
                raise KeyboardInterrupt

    sys.addaudithook(interrupt)
    scheduler = mock.Mock(return_value=workstation.owner_of(os.getpid()))
    with chdir(project.root), mock.patch.dict(os.environ, project.env):
        with mock.patch.object(workstation, "start_detached", scheduler):
            for point in itertools.count():
                options = SubmitOptions("mine", out=f"out{point}", cluster=project.cluster)
                countdown[0] = point
                try:
                    submit(options)
                    break
                except KeyboardInterrupt:
                    folder = project.root / "runs" / options.out
                assert not is_run_folder(folder) or len(observe(folder).trials) in (0, 2)
                scheduler.reset_mock()
                submit(options)
                assert [trial.state for trial in observe(folder).trials] == ["pending"] * 2
                assert scheduler.called
        countdown[0] = -1
    assert point > 20
