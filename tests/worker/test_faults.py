"""Kills, hangs and failures, on the workstation backend."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import assert_whole
from tuner.cluster.workstation.backend import owner_of, pid_of
from tuner.store.trials.trial import Trial


def has_ended(pid):
    return owner_of(pid).life == 0


@pytest.mark.parametrize("victim", ["program", "second rank", "worker"])
def test_a_killed_trial_continues_from_its_checkpoint(project, victim):
    project.entry(x=0.3, hold_at=2, epoch=4, pace=0.6, resources={"gpus": 2, "parallel": 1})
    project.hold()
    project.submit("--out", "./runs/mine")
    project.until(
        lambda: (
            len(project.starts()) == 2
            and any(p.read_text() == "2" for p in project.out.glob("*/*/*/*/state"))
        )
    )
    [trial] = project.trials()
    ranks = {start["env"]["RANK"]: start["pid"] for start in project.starts()}
    os.kill(
        {"program": ranks["0"], "second rank": ranks["1"], "worker": pid_of(trial.owner)}[victim],
        signal.SIGKILL,
    )
    project.until(lambda: len(project.starts()) == 4)
    project.until(lambda: all(map(has_ended, ranks.values())))
    project.let_go()

    [trial] = project.wait().trials
    assert_whole([trial], 4)
    assert [start["from"] for start in project.starts() if start["env"]["RANK"] == "0"] == [0, 2]
    first, second = project.attempts(trial)
    assert first.outcome == ("lost" if victim == "worker" else "interrupted")
    assert first.gpu_hours > 0
    assert trial.gpu_hours == pytest.approx(first.gpu_hours + second.gpu_hours)
    assert len({path.resolve() for path in (project.out / trial.id).glob("attempt-*/checkpoints")}) == 1


def test_a_dead_workers_trial_is_not_shown_as_running(project):
    project.entry(x=0.3)
    project.hold()
    project.freeze()
    worker = project.start_worker()
    project.until_held()
    worker.kill()
    worker.wait()
    assert [row["state"] for row in project.json("status", "mine")] == ["pending"]


def test_a_frozen_worker_is_not_given_up_without_evidence(project):
    project.entry(x=0.3, resources={"parallel": 2})
    project.hold()
    project.freeze()
    frozen = project.start_worker()
    project.until_held()
    frozen.send_signal(signal.SIGSTOP)
    assert project.start_worker().wait(120) == 0
    frozen.send_signal(signal.SIGCONT)
    project.let_go()
    assert [trial.attempts for trial in project.wait().trials] == [1]


def test_a_hung_trial_is_restarted(project):
    project.entry(x=0.3, fault="hang_once", resources={"hang_time": 4})
    project.run()
    [trial] = project.trials()
    assert_whole([trial], 3)
    assert project.attempts(trial)[0].detail.startswith("hung")


def test_many_interruptions_are_survived_as_long_as_there_is_progress(project):
    project.entry(x=0.3, epoch=12)
    project.hold()
    project.freeze()
    for number in range(1, 7):
        worker = project.start_worker()
        project.until(lambda number=number: project.trials()[0].epochs == number)
        worker.send_signal(signal.SIGUSR1)  # the warning of a time limit
        assert worker.wait(120) == 0
    project.let_go()
    project.start_worker()
    [trial] = project.wait().trials
    assert_whole([trial], 12)
    assert [attempt.detail for attempt in project.attempts(trial)] == ["time limit"] * 6 + [""]


@pytest.mark.parametrize(("fault", "attempts"), [("stuck", 3), ("suicide", 10)])
def test_a_trial_that_never_advances_ends_with_a_reason(project, fault, attempts):
    project.entry(x=0.3, fault=fault, resources={"hang_time": 1})
    project.run()
    [trial] = project.trials()
    assert (trial.state, trial.cause, trial.attempts) == ("failed", "no_progress", attempts)
    assert "got no further" in project.tune("status", "mine").stdout


def test_failures_are_sorted_by_cause_and_only_some_are_retried(project):
    faults = ["none", "exception", "gpu_memory", "host_memory", "data", "disk", "node", "nan", "port"]
    project.entry(fault=faults, resources={"parallel": 1})
    project.run()
    rows = {row["params"]["fault"]: row for row in project.json("status", "mine")}
    assert {fault: (row["state"], row["cause"], row["attempts"]) for fault, row in rows.items()} == {
        "none": ("completed", None, 1),
        "exception": ("failed", "program", 1),
        "gpu_memory": ("failed", "gpu_memory", 1),
        "host_memory": ("failed", "host_memory", 1),
        "data": ("failed", "data", 1),
        "disk": ("failed", "disk", 1),
        "node": ("failed", "node", 4),
        "nan": ("diverged", None, 1),
        "port": ("completed", None, 2),
    }
    status = project.tune("status", "mine").stdout
    assert "ValueError: no good" in status
    assert "--memory" in status


def test_one_ranks_exception_ends_the_others_and_is_the_cause(project):
    project.entry(fault="last_rank", resources={"gpus": 2})
    project.run()
    [trial] = project.trials()
    assert (trial.state, trial.cause, trial.attempts) == ("failed", "program", 1)
    assert trial.detail.endswith("ValueError: no good: x=None")


def test_a_command_that_does_not_exist_is_named(project):
    project.entry(command=["no-such-program"])
    project.submit("--wait", code=1)
    assert "cannot start no-such-program" in project.trials()[0].detail


def test_a_hopeless_sweep_halts_and_resumes_when_mended(project):
    project.entry(x=list(range(6)), fault="exception", resources={"parallel": 1})
    assert "failed alike" in project.submit("--wait", code=1).stdout
    assert project.snapshot().sweeps["mine"].state == "halted"
    assert project.states() == ["failed"] * 3 + ["pending"] * 3

    (project.stage / "mended").touch()
    project.tune("resume", "mine", "--failed", "--memory", "2G", "--wait")
    assert_whole(project.trials(), 3)
    recorded = (project.out / "sweeps/mine/version-2/version.json").read_text()
    assert "memory=2048, retrying failed trials" in recorded
    project.run("--set", "x=7")
    assert project.snapshot().sweeps["mine"].sweep.resources.memory == 2048


def test_retried_trials_that_fail_again_do_not_halt_a_sweep_that_works(project):
    bad = [{"x": x, "fault": "exception"} for x in range(3)]
    project.entry(cases=[{"x": 9, "fault": "none"}, *bad], resources={"parallel": 1})
    project.run()
    project.entry(cases=[{"x": 8, "fault": "none"}], resources={"parallel": 1})
    for trial in project.trials()[1:]:
        Trial(project.out / trial.id).all_attempts()[-1].release("again")
    project.run()
    assert project.states() == ["completed"] * 2 + ["failed"] * 3


def test_a_full_quota_halts_the_sweep_and_cancel_still_works(project):
    project.entry(x=[0.1, 0.2])
    project.hold()
    project.freeze()
    worker = project.start_worker()
    project.until_held()
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, 0))
    project.let_go()
    worker.wait(120)
    assert "quota is full" in project.tune("status", "mine").stdout

    no_room = ["bash", "-c", 'ulimit -f 0; exec "$@"', "bash", sys.executable, "-B", "-m", "tuner"]
    assert subprocess.run([*no_room, "cancel", project.out], capture_output=True).returncode == 0
    refused = subprocess.run([*no_room, "resume", project.out], capture_output=True, text=True)
    assert (refused.returncode, "Traceback" in refused.stderr) == (2, False)
    project.tune("resume", "mine", "--wait")
    assert_whole(project.trials(), 3)


def test_failed_trials_are_retried_with_new_code(project):
    program = (project.root / "train.py").read_text()
    (project.root / "train.py").write_text("import nothing_like_it")
    project.entry(x=0.1)
    project.run()
    (project.root / "train.py").write_text(program)
    assert "stay failed" in project.tune("resume", "mine").stderr
    project.tune("resume", "mine", "--failed", "--new-code", "--wait")
    [trial] = project.trials()
    assert [(attempt.outcome, attempt.version) for attempt in project.attempts(trial)] == [
        ("failed", 1),
        ("completed", 3),
    ]
    assert len(Trial(project.out / trial.id).log_files()) == 4


def test_a_program_that_never_reports_the_metric_is_told_what_it_did_report(project):
    project.entry(x=list(range(6)), fault="silent", resources={"parallel": 1})
    project.run()
    sweep = project.snapshot().sweeps["mine"]
    assert sweep.state == "halted"
    assert "val_top1" in sweep.end.detail
    assert "accuracy" in sweep.end.detail


def test_a_worker_whose_log_cannot_be_written_still_works(project):
    project.entry(x=0.5)
    project.freeze()
    with Path("/dev/full").open("w") as log:
        project.start_worker(log).wait()
    assert project.states() == ["completed"]
