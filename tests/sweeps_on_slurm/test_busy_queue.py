"""Jobs that fit the gaps of a real Slurm, go where there is room, and ask for the memory that they need."""

import os
import re
import subprocess
import tempfile

import pytest

from tests.support.project import assert_whole, jobs, shadow
from tests.support.slurm import Node, PrivateSlurm
from tuner.programs.pausing.continuation import Finding
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import SweepFolder

pytestmark = pytest.mark.slurm
# Slurm enforces no memory without cgroups, so the program does. Some values need more than others.
NEEDS_MEMORY = """import json, os, resource
allowed = int(os.environ["SLURM_MEM_PER_NODE"]) << 20
resource.setrlimit(resource.RLIMIT_AS, (allowed, allowed))
held = b"x" * (json.load(open(os.environ["TUNE_PARAMS"]))["megabytes"] << 20)
"""


def reserve(project, start):
    """Maintenance on all nodes, for three hours."""
    words = ["ReservationName=works", f"StartTime={start}", "Duration=180", "Flags=maint", "Nodes=ALL"]
    project.slurm.run("scontrol", "create", "reservation", "Users=daemon", *words)


def occupy(project, *options):
    project.slurm.run("sbatch", "--exclusive", "-t", "30", "-o", "/dev/null", *options, "--wrap=sleep 999")
    project.until(lambda: jobs(project, "%i", "-t", "running"))


def field_of(project, job, name):
    return re.search(rf"\b{name}=(\S+)", project.slurm.run("scontrol", "show", "job", job))[1]


def status_of(project):
    return " ".join(project.tune("status", "mine").stdout.split())


def have_seen(project, *, continues):
    folder = SweepFolder.named(project.out, "mine")
    Continuing(folder, folder.version()).record(Finding(continues, "it started over"))


def test_a_short_job_starts_before_maintenance_and_the_next_asks_for_the_whole_range(project):
    reserve(project, "now+20minutes")
    project.entry(x=0.3)
    project.hold()
    project.submit()
    project.until(lambda: "could not end before planned maintenance" in status_of(project))
    project.until(lambda: "it should start in about 3 h" in status_of(project))
    assert not project.starts()

    have_seen(project, continues=True)
    project.tune("resume", "mine")
    [trial] = project.until_held()
    assert field_of(project, trial.owner.job, "TimeMin") == "00:10:00"
    assert field_of(project, trial.owner.job, "TimeLimit") < "00:21:00"

    project.slurm.run("scontrol", "delete", "ReservationName=works")
    project.slurm.run("scontrol", "update", f"JobId={trial.owner.job}", "TimeMin=0:01:00", "TimeLimit=1")
    [again] = project.until_held(attempt=2)
    assert project.attempts(trial)[0].reason == "short_job"
    assert again.owner.job != trial.owner.job
    assert "00:01:00" <= field_of(project, again.owner.job, "TimeMin") < "01:00:00"
    # Backfill may have shortened this one too, so the job behind it shows what is asked for.
    assert project.until(lambda: jobs(project, "%l", "-t", "pending")) == ["1:00:00"]
    assert 0 < project.trials()[0].timing.wait_ratio < 3
    project.let_go()
    assert_whole(project.wait().trials, 3)


def test_a_program_that_does_not_continue_is_not_started_in_a_short_job(project):
    reserve(project, "now+20minutes")
    project.entry(x=0.3, resources={"min_time": "10m", "sbatch": ["--hold"]})
    project.submit()
    have_seen(project, continues=False)
    first = min(jobs(project))
    project.slurm.run("scontrol", "release", first)
    project.until(lambda: first not in jobs(project) and jobs(project))
    assert not project.starts()
    assert {field_of(project, job, "TimeMin") for job in jobs(project)} <= {"N/A", "01:00:00"}


def test_a_site_that_refuses_a_range_and_a_list_gets_the_plain_request(project):
    refuse = 'case "$*" in *--time-min*) echo "sbatch: error: not allowed here" >&2; exit 1;; esac'
    shadow(project, "sbatch", f'echo "$*" >>sbatches\n{refuse}\nexec "$REAL" "$@"')
    resources = {"min_time": "10m", "partition": ["gpu", "vip"], "gpu_type": ["k80", "h100"]}
    project.entry(x=[0.1, 0.2], resources=resources)
    said = " ".join(project.run().stderr.split())
    for words in ("refused --time-min", "refused the list of partitions", "refused jobs with k80 GPUs"):
        assert words in said
    assert [(trial.state, trial.gpu) for trial in project.trials()] == [("completed", "h100")] * 2


def test_workers_go_to_the_gpus_and_the_partition_that_have_room(site):
    partitions = "PartitionName=old Nodes=127.0.0.1\nPartitionName=new Nodes=127.0.0.2"
    project = site(nodes=[Node(), Node("h100")], extra_conf=partitions)
    occupy(project, "-w", "127.0.0.1")
    resources = {"gpu_type": ["v100l", "h100"], "partition": ["old", "new"], "parallel": 2}
    project.entry(x=[0.1, 0.2, 0.3], resources=resources)
    project.hold()
    assert "2 workers" in project.submit().stdout
    project.until_held(2)
    project.until(lambda: set(jobs(project, "%r", "-t", "pending")) == {"Dependency"})
    project.let_go()
    assert_whole(project.wait().trials, 3)
    assert {start["env"]["SLURMD_NODENAME"] for start in project.starts()} == {"127.0.0.2"}
    assert {row["gpu"] for row in project.json("status", "mine")} == {"h100"}


def test_with_room_for_every_type_no_more_than_parallel_run(project):
    project.entry(x=[0.1, 0.2, 0.3, 0.4], resources={"gpu_type": ["v100l", "h100"], "parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    project.until(lambda: len(jobs(project)) == 3)
    assert len(project.starts()) == 2


def test_ranges_and_lists_cost_the_controller_nothing_for_each_trial(site):
    project = site({"poll_seconds": 600})
    for name in ("sbatch", "scancel", "scontrol", "sinfo", "squeue"):
        shadow(project, name, f'echo {name} "$*" >>calls\ncd "$OLDPWD"\nexec "$REAL" "$@"')
    resources = {"min_time": "10m", "gpu_type": ["v100l", "h100"], "parallel": 1}
    project.entry(x=list(range(24)), epoch=1, resources=resources)
    project.run()
    calls = (project.stage / "calls").read_text().splitlines()
    assert len([call for call in calls if "JobName=" not in call]) < 24, calls


def test_a_trial_that_runs_out_of_memory_gets_more_up_to_the_share_of_its_gpu(site):
    project = site({"memory_per_gpu": "100M"}, nodes=[Node(memory=1400)])
    (project.root / "train.py").write_text(NEEDS_MEMORY + (project.root / "train.py").read_text())
    project.entry(megabytes=[10, 220, 900], epoch=2, pace=1, resources={"parallel": 1})
    project.run()
    small, large, huge = project.trials()
    assert [trial.state for trial in (small, large, huge)] == ["completed", "completed", "failed"]
    assert [attempt.cause for attempt in project.attempts(large)] == ["host_memory", "host_memory", None]
    assert (huge.cause, huge.attempts) == ("host_memory", 1)
    assert 220 < large.peak_memory < 332
    assert re.search(
        r"peak is 2\d\d MB; jobs ask for 332 MB, since a trial ran out of 100 MB", status_of(project)
    )

    project.entry(megabytes=[221], epoch=2, resources={"memory": "100M"})
    project.run()
    [given] = [trial for trial in project.trials() if trial.params["megabytes"] == 221]
    assert (given.state, given.attempts) == ("failed", 1)


def test_every_command_goes_to_the_sweeps_cluster(site):
    project = site(accounting=True, nodes=[Node()])
    project.entry(x=[0.1, 0.2, 0.3], resources={"cluster": "far", "parallel": 2})
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as folder,
        PrivateSlurm(folder, name="far", joins=project.slurm, nodes=[Node()]) as far,
    ):
        # The user's own job at home gets the id that the sweep's will have over there.
        at_home = ["sbatch", "--hold", "--array=0-1", "--wrap=true"]
        subprocess.run(at_home, env=os.environ | project.env, cwd="/", check=True, **project.as_user)
        project.hold()
        project.submit()
        assert {trial.owner.job for trial in project.until_held(2)} == set(jobs(project))
        assert "for the cluster far" in project.tune("doctor", "mine", "--cluster", "test", code=None).stdout
        status = status_of(project)
        assert "2 running on far" in status and "take-over" not in status
        assert sum(job["state"] == "running" for job in project.json("queue")) == 2

        far.run("scancel", "--signal=KILL", "--batch", "1_0")
        project.until_held(attempt=2)
        assert "2 running trials stopped" in project.tune("cancel", "mine").stdout
        project.until(lambda: not far.run("squeue", "-h"))
        assert jobs(project) == ["1_0", "1_1"]
        project.slurm.cancel_all()
        project.let_go()
        project.tune("resume", "mine", "--wait")
        assert_whole(project.trials(), 3)
