"""What a real Slurm does to jobs, and the sweep finishing regardless."""

import os
import signal

import pytest

from tests.support.project import assert_whole, jobs, processes_of, shadow, until_queue_is_empty
from tests.support.slurm import Node

pytestmark = pytest.mark.slurm


def worker_pid(project, start):
    workers = processes_of(project, "tune_worker.py")
    return next(
        pid for pid, variables in workers if variables["SLURM_JOB_ID"] == start["env"]["SLURM_JOB_ID"]
    )


def test_the_last_worker_is_killed_twice_and_replaced_each_time(project):
    project.entry(x=0.3, epoch=5)
    project.hold()
    project.submit("--out", "./runs/mine")
    for attempt in (1, 2):
        project.until(lambda attempt=attempt: project.trials()[0].epochs == attempt)
        project.until_held(attempt=attempt)
        os.kill(worker_pid(project, project.starts()[-1]), signal.SIGKILL)
    project.until_held(attempt=3)
    project.let_go()
    assert_whole(project.wait().trials, 5)
    until_queue_is_empty(project)


def test_a_killed_worker_is_replaced_while_the_others_are_busy(project):
    project.entry(x=[0, 1], resources={"parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    os.kill(worker_pid(project, project.starts()[0]), signal.SIGKILL)
    project.until(lambda: len(project.starts()) == 3)
    project.let_go()
    assert_whole(project.wait().trials, 3)


def test_the_arrays_last_task_requeues_itself_alone(project):
    project.entry(x=[0, 1, 2], resources={"parallel": 3})
    project.hold()
    project.submit()
    [last] = [trial for trial in project.until_held(3) if trial.owner.job.endswith("_2")]
    project.slurm.run("scancel", "--signal=USR1", "--batch", last.owner.job)
    [again] = project.until_held(attempt=2)
    assert (again.id, again.owner.job, again.owner.life) == (last.id, last.owner.job, 1)
    project.let_go()
    assert sorted(trial.attempts for trial in project.wait().trials) == [1, 1, 2]
    [log] = project.out.glob(f"{last.config}/*.stdout")
    assert log.read_text().count("starts after") == 2


def test_a_frozen_worker_on_a_lost_node_wakes_up_to_find_its_trial_taken(site):
    project = site(nodes=[Node(), Node()])
    project.entry(x=0.3, epoch=4)
    project.hold()
    project.submit()
    [trial] = project.until_held()
    frozen = worker_pid(project, project.starts()[0])
    os.kill(frozen, signal.SIGSTOP)
    project.slurm.kill_node(trial.owner.host)
    [successor] = project.until_held(attempt=2)
    assert successor.owner.host != trial.owner.host

    os.kill(frozen, signal.SIGCONT)
    project.until(lambda: project.attempts(trial)[0].outcome == "interrupted")
    assert project.trials()[0].state == "running"
    project.let_go()
    [trial] = project.wait().trials
    assert_whole([trial], 4)
    assert [attempt.outcome for attempt in project.attempts(trial)] == ["interrupted", "completed"]


def test_a_controller_that_does_not_answer_is_no_evidence(project):
    shadow(
        project,
        "squeue",
        'test -e silent && { echo >>asked; echo "Socket timed out" >&2; exit 1; }\nexec "$REAL" "$@"',
    )
    project.entry(x=[0, 1], resources={"parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    (project.stage / "silent").touch()
    [pid] = [start["pid"] for start in project.starts() if start["params"]["x"] == 1]
    os.kill(pid, signal.SIGKILL)  # its worker now looks for work, and sees the other's claim
    project.until_held(attempt=2)
    assert "did not answer" in project.tune("status", "mine").stdout
    assert (project.stage / "asked").exists()
    (project.stage / "silent").unlink()
    project.let_go()
    assert [trial.attempts for trial in project.wait().trials] == [1, 2]


def test_no_attempts_are_used_up_while_the_controller_is_down(site):
    project = site(extra_conf="MessageTimeout=2")
    project.entry(x=[0, 1], resources={"parallel": 1})
    project.hold()
    project.submit()
    project.until_held()
    project.slurm.stop_controller()
    project.let_go()
    # Slurm 22.05's srun ends, and the next one fails. 26.05's waits for the controller before it ends.
    next_fails = project.slurm.release == 22
    project.until(lambda: ("nothing is sure" if next_fails else "Slurm does not answer") in project.logs())
    project.slurm.start_controller()
    trials = project.wait().trials
    assert_whole(trials, 3)
    assert [attempt.cause for attempt in project.attempts(trials[1])] == [None] * (1 + next_fails)


def test_a_job_that_slurm_held_is_shown_and_released_by_resume(project):
    project.entry(x=0.3)
    project.hold()
    project.submit()
    [trial] = project.until_held()
    project.slurm.run("scontrol", "requeuehold", trial.owner.job)
    project.until(lambda: jobs(project, "%T", "-j", trial.owner.job) == ["PENDING"])
    assert "is held" in project.tune("status", "mine").stdout
    project.let_go()
    project.tune("resume", "mine")
    assert_whole(project.wait().trials, 3)


def test_a_program_that_exits_0_when_preempted_has_not_completed(project):
    project.entry(x=0.3, fault="polite")
    project.hold()
    project.submit()
    [trial] = project.until_held()
    project.slurm.run("scontrol", "requeue", trial.owner.job)
    project.until_held(attempt=2)
    project.let_go()
    assert_whole(project.wait().trials, 3)


def test_where_jobs_can_neither_requeue_nor_submit_a_chain_is_queued_up_front(site):
    project = site(profile={"can_requeue": False, "can_submit": False, "chain": 3})
    shadow(project, "sbatch", 'echo "$*" >>sbatches\nexec "$REAL" "$@"')
    project.entry(x=[0, 1], resources={"parallel": 2})
    project.hold()
    project.submit()
    assert len(jobs(project)) == 8
    first = project.until_held(2)
    project.slurm.run("scancel", "--signal=USR1", "--batch", *(trial.owner.job for trial in first))
    project.until_held(2, attempt=2)
    project.let_go()
    assert_whole(project.wait().trials, 3)
    until_queue_is_empty(project)
    assert len((project.stage / "sbatches").read_text().splitlines()) == 4
    assert len(list(project.out.glob("sweeps/mine/logs/*"))) == 4


def test_a_worker_does_not_start_what_it_has_no_time_to_advance(project):
    project.entry(x=[0, 1], epoch=1, pace=12, resources={"parallel": 1, "time": "1:00", "grace_time": 38})
    project.run()
    first, second = project.trials()
    assert (first.state, first.attempts, first.owner.life) == ("completed", 1, 0)
    assert (second.state, second.attempts, second.owner.life) == ("completed", 1, 1)


def test_a_bad_node_is_left_for_another(site):
    project = site(nodes=[Node(), Node()])
    (project.root / "train.py").write_text(
        'import os, sys\nif os.environ["SLURMD_NODENAME"] == "127.0.0.1":\n'
        '    sys.exit("RuntimeError: No CUDA GPUs are available")\n' + (project.root / "train.py").read_text()
    )
    project.entry(x=0)
    project.run()
    [trial] = project.trials()
    assert [(attempt.owner.host, attempt.cause) for attempt in project.attempts(trial)] == [
        ("127.0.0.1", "node"),
        ("127.0.0.2", None),
    ]


def test_the_pool_grows_again_for_confirmations(project):
    search = {"confirm": {"top": 1, "seeds": 3}}
    project.entry(x=0.5, epoch=2, pace=4, search=search, resources={"parallel": 3})
    project.run()
    repeats = [trial for trial in project.trials() if trial.confirms]
    assert_whole(repeats, 2)
    assert len({trial.owner.job for trial in repeats}) > 1
