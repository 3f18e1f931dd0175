"""What sites do that a bare Slurm does not."""

import os
import pwd

import pytest

from tests.support.project import assert_whole, jobs, shadow, until_queue_is_empty

pytestmark = pytest.mark.slurm


def test_a_preempted_job_saves_in_its_grace_time_and_claims_nothing_more(site):
    project = site(grace_time=20, kill_wait=2)
    project.entry(x=[0.1, 0.2], resources={"parallel": 1})
    project.hold()
    project.submit()
    [trial] = project.until_held()
    urgent = ["-p", "urgent", "--exclusive", "-w", trial.owner.host, "-o", os.devnull, "--wrap", "true"]
    project.slurm.run("sbatch", *urgent)
    project.until(lambda: project.attempts(trial)[0].outcome != "running")
    project.let_go()
    assert_whole(project.wait().trials, 3)
    attempts = [attempt for each in project.trials() for attempt in project.attempts(each)]
    assert [attempt.reason for attempt in attempts if attempt.owner == trial.owner] == ["preempted"]
    assert sorted(start["from"] for start in project.starts()) == [0, 0, 1]


def test_a_wrong_option_of_srun_halts_the_sweep_after_two_attempts(site):
    project = site({"srun_args": ["--no-such-option"]})
    project.entry(x=[0.1, 0.2, 0.3, 0.4], resources={"parallel": 1})
    project.run()
    assert sum(trial.attempts for trial in project.trials()) == 2
    status = " ".join(project.tune("status", "mine").stdout.split())
    assert "halted" in status and "--no-such-option" in status and "srun_args" in status


def test_the_default_time_fits_the_partition_and_sbatch_variables_are_used_or_named(site):
    project = site({"default_time": "48:00:00"}, max_time="1-00:00:00")
    project.entry(x=[0.1])
    assert "--time=1-00:00:00" in project.submit("--dry-run").stdout
    variables = {"SBATCH_PARTITION": "urgent", "SBATCH_EXCLUSIVE": "1"}
    assert "Not used: SBATCH_EXCLUSIVE;" in project.run(env=variables).stderr
    assert project.starts()[0]["env"]["SLURM_JOB_PARTITION"] == "urgent"


def test_a_job_is_found_after_a_timeout_although_the_site_overwrote_its_comment(project):
    once = 'if mkdir once 2>/dev/null; then echo "Socket timed out" >&2; exit 1; fi'
    submit = 'said=$(cd "$OLDPWD" && "$REAL" "${@:1:$#-1}" --comment=theirs "${@: -1}")'
    shadow(project, "sbatch", f'{submit}\n{once}\necho "$said"')
    project.entry(x=[0.1, 0.2], resources={"parallel": 2})
    project.hold()
    project.submit()
    assert len(jobs(project, "%k %r")) == 3 and {line.split()[0] for line in jobs(project, "%k")} == {
        "theirs"
    }


def test_a_colleague_sees_the_jobs_and_does_not_double_them(project):
    if not project.as_user or project.as_user["user"] == 0:
        pytest.skip("no other user can run this Python")
    colleague = {"user": pwd.getpwnam("daemon").pw_uid}
    project.entry(x=[0.1, 0.2, 0.3, 0.4], resources={"parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    before = jobs(project)
    status = project.tune("status", "mine", **colleague).stdout
    assert "2 running" in status and "no job" not in status and "take-over" not in status
    assert "No new job is needed" in project.tune("resume", "mine", **colleague).stdout
    assert jobs(project) == before
    cancelled = project.tune("cancel", "mine", **colleague)
    assert "2 running trials stopped" in cancelled.stdout
    until_queue_is_empty(project)


@pytest.mark.parametrize("can_submit", [True, False])
def test_the_second_stage_starts_with_nobody_there(site, can_submit):
    project = site({"can_submit": can_submit})
    then = {"top": 2, "set": {"epoch": 4}, "resources": {"gpus": 2}}
    project.entry(x=[0.1, 0.3, 0.5], epoch=2, search={"then": then}, resources={"gpus": 1})
    project.submit()
    project.until(lambda: len(project.snapshot().sweeps) == 2)
    later = [trial for trial in project.wait().trials if trial.sweep == "mine_then"]
    assert_whole(later, 4)
    assert sorted(trial.params["x"] for trial in later) == [0.3, 0.5]
    assert {(start["params"]["epoch"], start["env"]["WORLD_SIZE"]) for start in project.starts()} == {
        (2, "1"),
        (4, "2"),
    }
    until_queue_is_empty(project)
