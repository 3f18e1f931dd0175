"""To record the scripts anew, run this file with TUNE_RECORD=1 and read the difference."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.cli import tune
from tests.support.slurm import Node, require, wait_until
from tuner.cluster.backend import backend_of
from tuner.cluster.profiles.detection import choose_profile
from tuner.cluster.scripts import render_script
from tuner.common.errors import UserError
from tuner.common.shipped_files import shipped
from tuner.control.submission.submit import SubmitOptions, plan
from tuner.space.sweep import Resources

RECORDED = Path(__file__).parent / "recorded"
GB = 1024
WEEK, DAY = "7-00:00:00", "1-00:00:00"
SITES = {
    "local": ([Node(None, 8, 32, 200 * GB)], "2-00:00:00"),
    "cedar": ([Node("v100l", 4, 32, 187 * GB), Node("p100", 4, 24, 125 * GB)], WEEK),
    "beluga": ([Node("v100", 4, 40, 186 * GB)], WEEK),
    "fir": ([Node("h100", 4, 48, 1125 * GB)], WEEK),
    "rorqual": ([Node("h100", 4, 64, 498 * GB)], WEEK),
    "narval": ([Node("a100", 4, 48, 498 * GB)], WEEK),
    "nibi": ([Node("h100", 8, 112, 2000 * GB)], WEEK),
    "trillium": ([Node("h100", 4, 96, 750 * GB)], DAY),
    "daint": ([Node(None, 4, 288, 800 * GB)], DAY),
    "piz-daint": ([Node(None, 0, 12, 64 * GB, features="gpu")], DAY),
}
AWKWARD = [
    "a b",
    "it's",
    'say "hi"',
    "$HOME $(touch ran) `touch ran`",
    "100%j %%A%",
    "#1",
    "a@b",
    "é 日本",
    "a;b*",
]


def script(profile, account="def-lab", resources=None, **changes):
    values = {
        "job_name": "ImageNet_resnet50@worker@demo",
        "workers": 3,
        "log_folder": Path("/scratch/me/runs/demo/logs"),
        "command": ["true"],
    }
    return render_script(
        profile, backend_of(profile).resolve(profile, resources or Resources(), account), **values | changes
    )


def shellcheck(text):
    require("shellcheck")
    result = subprocess.run(["shellcheck", "-"], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("site", [*SITES, "workstation"])
def test_what_submit_prints_is_as_recorded_and_passes_shellcheck(site, project):
    flags = ["--cluster", site, "--params", shipped("models") / "parameters.json", "--out", "demo"]
    if site == "workstation":
        flags += ["--gpus", 0, "--set", "resources.cpus=1", "--parallel", 1]  # what any machine has
    elif site != "local":
        flags += ["--account", "def-lab"]
    text = tune("submit", "mobilenetv2_baseline_init", "--dry-run", *flags).stdout
    text = text.replace(sys.executable, "/home/me/venv/bin/python").replace(str(project), "/scratch/me")
    if os.environ.get("TUNE_RECORD"):
        (RECORDED / f"{site}.sh").write_text(text)
    assert text == (RECORDED / f"{site}.sh").read_text()
    shellcheck(text)


@pytest.mark.parametrize("site", [*SITES, "workstation"])
def test_one_entry_has_a_dry_run_everywhere_with_no_slurm_account_image_or_data(site, only_commands, project):
    only_commands()
    options = SubmitOptions(
        "mobilenetv2_baseline_init", params=shipped("models") / "parameters.json", cluster=site
    )
    assert plan(options).script.startswith("#!/bin/bash\n")
    assert not list(project.iterdir())


@pytest.mark.slurm
@pytest.mark.parametrize("site", SITES)
def test_a_slurm_shaped_like_the_site_accepts_every_request_that_the_profile_allows(site, start_slurm):
    nodes, max_time = SITES[site]
    slurm = start_slurm(nodes=nodes * 2, max_time=max_time)
    profile = choose_profile(site)
    wishes = [
        Resources(gpus=gpus, gpu_type=kind) for gpus in profile.gpus for kind in profile.gpu_types or [None]
    ]
    largest = Resources(gpus=max(profile.gpus), nodes=2, time=profile.max_time)
    for resources in [*wishes, largest, replace(largest, launch="per_node")]:
        slurm.run("sbatch", "--test-only", stdin=script(profile, resources=resources))
    job = slurm.run("sbatch", "--parsable", "--hold", stdin=script(profile, resources=largest)).strip()
    assert len(slurm.run("squeue", "-hrj", job).splitlines()) == 3


@pytest.mark.slurm
def test_every_option_reaches_slurm(accounting_slurm):
    resources = Resources(
        gpus=2, gpu_type="h100", partition="urgent", qos="normal", mail="me@example.org", time=1800,
        sbatch=["--exclude 127.0.0.1", "--nice=7"],
    )  # fmt: skip
    text = script(choose_profile("local"), resources=resources)
    job = accounting_slurm.run("sbatch", "--parsable", "--hold", stdin=text).strip()
    shown = accounting_slurm.run("scontrol", "show", "job", job).split()
    expected = (
        "Account=def-lab Partition=urgent QOS=normal MailUser=me@example.org ExcNodeList=127.0.0.1 Nice=7"
    )
    assert set(expected.split()) <= set(shown)
    assert any(word.endswith("gpu:h100:2") for word in shown)


@pytest.mark.slurm
def test_a_mig_slice_is_accepted(start_slurm):
    slurm = start_slurm(nodes=[Node("a100_3g.20gb", 2, 48, 498 * GB)])
    text = script(choose_profile("narval"), resources=Resources(gpu_type="a100_3g.20gb"))
    assert "--gpus-per-node=a100_3g.20gb:1" in text
    slurm.run("sbatch", "--test-only", stdin=text)


@pytest.mark.slurm
def test_awkward_text_stays_text_in_a_real_job(start_slurm, project):
    slurm = start_slurm()
    report = "import json,os,sys; print(json.dumps([sys.argv[1], os.getenv('SLURM_JOB_NAME')]))"
    submitted = []
    for text in AWKWARD:
        (project / text).mkdir()
        value = f"{text}\\ \r\n#SBATCH --hold"
        rendered = script(
            choose_profile("local"),
            job_name=text,
            workers=1,
            log_folder=project / text,
            command=[sys.executable, "-c", report, value],
        )
        shellcheck(rendered)
        log = project / text / f"{slurm.run('sbatch', '--parsable', stdin=rendered).strip()}_0.log"
        submitted.append((text, value, log))
    for text, value, log in submitted:
        printed = wait_until(lambda log=log: log.exists() and log.read_text(), f"the log of {text}")
        assert json.loads(printed) == [value, text]
    assert sorted(path.name for path in project.iterdir()) == sorted(AWKWARD)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log_folder": Path("/a\\b")}, "backslash"),
        ({"log_folder": Path("/a\nb")}, "line break"),
        ({"account": "a\necho hello"}, "line break"),
    ],
)
def test_what_a_script_cannot_hold_is_refused_by_name(changes, message):
    with pytest.raises(UserError, match=message):
        script(choose_profile("local"), **changes)


def test_a_job_too_short_for_slurms_tick_gets_no_warning_signal():
    assert "--signal" not in script(choose_profile("local"), resources=Resources(time=60))


def test_a_user_can_extend_the_template_that_theirs_hides(project):
    template = project / "templates/base.sbatch.j2"
    template.parent.mkdir()
    template.write_text('{% extends "tune/base.sbatch.j2" %}{% block setup %}ulimit -n 9999\n{% endblock %}')
    text = script(choose_profile("fir"))
    assert "ulimit -n 9999\n" in text and "--gpus-per-node=h100:1" in text
    for broken, message in [("\n{{ requst.gpus }}", "j2:2: 'requst' is undefined"), ("{% if %}", "j2:1")]:
        template.write_text(broken)
        with pytest.raises(UserError, match=message):
            script(choose_profile("local"))
