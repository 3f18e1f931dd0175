"""Submitting to a real Slurm: limits, refusals, and answers that get lost."""

import sys

import pytest

from tests.support.project import assert_whole, jobs, shadow, until_queue_is_empty
from tuner.cluster.slurm.commands import phase_of

pytestmark = pytest.mark.slurm
TIMEOUT = (
    "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
)


def each_ran_once(project, count):
    assert sorted(start["params"]["x"] for start in project.starts()) == list(range(count))


def test_workers_take_their_trials_names_and_leave_nothing_queued(project):
    project.entry(x=[0, 1, 2], resources={"parallel": 2})
    project.hold()
    printed = project.submit().stdout
    project.until_held(2)
    [array] = set(jobs(project, "%F", "-t", "running"))
    assert f"Submitted job {array}" in printed
    assert "tune status mine" in printed
    names = ["mine@epoch=3+x=0@mine", "mine@epoch=3+x=1@mine"]
    project.until(lambda: sorted(jobs(project, "%j", "-t", "running")) == names)
    assert jobs(project, "%E", "-t", "pending") == [f"afterany:{array}_*(unfulfilled)"]
    assert "No new job is needed" in project.submit().stdout

    project.let_go()
    assert_whole(project.wait().trials, 3)
    each_ran_once(project, 3)
    until_queue_is_empty(project)
    assert {path.name for path in project.out.glob("*/*.stdout")} == {
        f"mine_{array}_{n}.stdout" for n in (0, 1)
    }
    assert not list((project.root.parent / "local").iterdir())


def test_more_trials_than_the_largest_array_and_the_job_quota(site):
    project = site(max_array=10, max_submit=15)
    project.entry(
        x=list(range(37)), epoch=1, resources={"parallel": 37, "gpus": 0, "cpus": 1, "memory": "1G"}
    )
    project.hold()
    result = project.submit("--account", "def-lab")
    assert "job limit" in result.stderr
    assert 10 < len(jobs(project)) <= 15
    project.let_go()
    assert_whole(project.wait().trials, 1)
    each_ran_once(project, 37)


@pytest.mark.parametrize("queued", [False, True])
def test_an_sbatch_that_times_out_is_looked_for_before_it_is_repeated(project, queued):
    first = '"$REAL" "$@" >/dev/null; ' * queued + TIMEOUT
    shadow(project, "sbatch", f'if mkdir once 2>/dev/null; then {first}; fi\nexec "$REAL" "$@"')
    project.entry(x=[0, 1], resources={"parallel": 2})
    project.hold()
    assert "Submitted job" in project.submit().stdout
    project.until_held(2)
    assert len(jobs(project, "%i", "-t", "running")) == 2
    assert len(jobs(project)) == 3
    project.let_go()
    project.wait()
    each_ran_once(project, 2)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--set", "resources.partition=vip"], "`sinfo` lists"),
        (["--nodes", 7], "compare --gpus, --nodes"),
        (["--time", "8-00:00:00"], "lower --time"),
    ],
)
def test_refusals_are_explained_and_lose_nothing(project, flags, advice):
    project.entry(x=0)
    assert advice in project.submit(*flags, code=2).stderr
    project.run()
    assert project.states() == ["completed"]


def test_a_job_that_is_accepted_but_could_never_start_is_refused(site):
    project = site(max_time="1:00:00", extra_conf="EnforcePartLimits=NO")
    project.entry(x=0)
    assert "lower --time" in project.submit("--time", "2:00:00", code=2).stderr
    until_queue_is_empty(project)


def test_a_job_submitted_from_a_job_inherits_none_of_it(project):
    project.entry(x=0, resources={"gpus": 2})
    outer = {"SLURM_JOB_ID": "77", "SLURM_CPU_BIND": "quiet,mask_cpu:0xF000", "SLURM_MEM_PER_CPU": "9999999"}
    project.run(env=outer | {"SBATCH_GRES": "nothing:9"})
    assert project.states() == ["completed"]
    for start in project.starts():
        assert not outer.items() & start["env"].items()
        assert start["env"]["SLURM_CONF"] == project.env["SLURM_CONF"]


def test_status_of_a_thousand_trials_takes_two_slurm_calls_and_no_sacct(project):
    for command in ("squeue", "sacct", "scontrol", "sinfo"):
        shadow(project, command, f'echo {command} >>calls\nexec "$REAL" "$@"')
    project.entry(x=list(range(1000)), resources={"parallel": 3})
    project.hold()
    project.submit(env={"PATH": project.env["PATH"].partition(":")[2]})
    lost, *alive = project.until_held(3)
    project.slurm.run("scancel", "--signal=STOP", "--batch", *(trial.owner.job for trial in alive))
    project.slurm.run("scancel", "--signal=KILL", "--batch", lost.owner.job)
    project.until(lambda: lost.owner.job not in jobs(project))

    rows = project.json("status", "mine")
    assert [row["state"] for row in rows].count("running") == 2
    assert [row["state"] for row in rows].count("pending") == 998
    assert (project.stage / "calls").read_text() == "squeue\nscontrol\n"


def test_cancel_empties_the_queue_and_resume_goes_on(project):
    project.entry(x=[0, 1, 2], resources={"parallel": 2})
    project.hold()
    project.submit()
    project.until_held(2)
    assert "2 running trials stopped" in project.tune("cancel", "mine").stdout
    until_queue_is_empty(project)
    assert project.states() == ["cancelled"] * 3
    project.let_go()
    project.tune("resume", "mine", "--wait")
    assert_whole(project.trials(), 3)


@pytest.mark.container
def test_awkward_paths_and_values_in_the_container(site, image, tmp_path):
    project = site(root=tmp_path / 'it\'s "my" $HOME 100%j #é@')
    words = ["$(touch pwned)", "a b", "'\"", "`id`"]
    real = tmp_path / "elsewhere"
    real.mkdir()
    (real / "images.tar").write_text("pixels")
    (project.root / "link.tar").symlink_to(real / "images.tar")
    reads = "import os, runpy, sys; assert open(sys.argv[2]).read() == 'pixels'; runpy.run_path('train.py')"
    variables = {"STAGE": str(project.stage), "WORD": words[0]}
    command = [sys.executable, "-c", reads, "{word}", "{data}"]
    project.entry(word=words, epoch=1, command=command, env=variables, resources={"gpus": 2, "parallel": 1})
    project.run("--image", image, "--data", "link.tar", env={"ONLY_ON_THE_HOST": "1"})
    assert project.states() == ["completed"] * 4, project.logs()

    starts = project.starts()
    assert sorted(start["argv"][0] for start in starts) == sorted(2 * words)
    assert not list(tmp_path.rglob("pwned"))
    for start in starts:
        assert start["env"]["WORD"] == words[0]
        assert "ONLY_ON_THE_HOST" not in start["env"]
        assert "APPTAINER_CONTAINER" in start["env"]
        assert start["env"]["CUDA_VISIBLE_DEVICES"] == "0,1"
        assert start["env"]["TUNE_DATA"].startswith(start["env"]["TUNE_CACHE_DIR"])
        assert start["env"]["TRITON_CACHE_DIR"].startswith(str(tmp_path / "local"))
    assert sorted(start["env"]["LOCAL_RANK"] for start in starts) == ["0"] * 4 + ["1"] * 4
    assert sum(path.read_text().count("tune: staged") for path in project.out.glob("*/*.stdout")) == 1


@pytest.mark.container
def test_an_image_that_will_not_start_is_the_cause(project, image, tmp_path):
    broken = tmp_path / "broken.sif"
    broken.write_bytes(image.read_bytes()[:4096].ljust(image.stat().st_size, b"\0"))
    project.entry(x=0)
    project.run("--image", broken)
    [trial] = project.trials()
    assert (trial.state, trial.cause, trial.attempts) == ("failed", "container", 2)


@pytest.mark.parametrize(
    ("state", "phase"),
    [
        ("OUT_OF_ME+", "ended"),
        ("CANCELLED by 7", "ended"),
        ("COMPLETING", "ending"),
        ("COMPLET+", "unknown"),
        ("REQUEUE_HOLD", "waiting"),
        ("SUSPENDED", "running"),
        ("", "unknown"),
        ("+", "unknown"),
        ("SOMETHING_NEW", "unknown"),
    ],
)
def test_states_are_read_rightly_or_as_unknown(state, phase):
    assert phase_of(state) == phase
