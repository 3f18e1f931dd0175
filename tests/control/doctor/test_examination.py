"""Every check passes on a sound set-up, and fails on one that is really broken."""

import json
import os
import signal
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from tests.support.cli import tune
from tests.support.slurm import Node, host_binds, require, wait_until, write_test_profile
from tuner.common.errors import UserError
from tuner.control.doctor.examination import examine, setup_for
from tuner.control.doctor.files import weights_load
from tuner.control.image import definition
from tuner.control.submission.submit import SubmitOptions
from tuner.rehearsal.doctor import job_findings
from tuner.space.entries.overrides import Override

PROGRAM = """
import json, os, sys, time
assert sys.argv[1] != "0.5", "a rate that breaks"
for epoch in range(1, 9001):
    time.sleep(0.2)
    with open(os.environ["TUNE_METRICS"], "a") as file:
        print(json.dumps({"epoch": epoch, "val_top1": 1}), file=file)
"""
ENTRIES = {
    "smallnet_a": {"epoch": 5000, "lr_value": [0.01, 0.02], "batch_size": 8, "resources": {"gpus": 2}},
    "resnet50_many": {"seed": list(range(300)), "lr_value": [(rate + 1) / 1000 for rate in range(300)]},
    "mine": {"command": [sys.executable, "mine.py", "{lr}"], "lr": [0.1, 0.2], "epoch": 9000},
    "shell": {"command": ["sh", "-c", "true"], "n": list(range(10))},
}


@pytest.fixture(autouse=True)
def entries(project):
    (project / "models").mkdir()
    (project / "models/parameters.json").write_text(json.dumps(ENTRIES))
    (project / "mine.py").write_text(PROGRAM)


@pytest.fixture
def site(project):
    def write(**overrides):
        write_test_profile(project / "templates", **overrides)

    write()
    return write


@pytest.fixture
def photos(tmp_path):
    for split in ("train", "val"):
        for shade in (0, 200):
            folder = tmp_path / "photos" / split / str(shade)
            folder.mkdir(parents=True)
            for number in range(8):
                Image.new("RGB", (32, 32), (shade, number, 0)).save(folder / f"{number}.jpg")
    return tmp_path / "photos"


def verdict(check, entry="shell", *overrides, cluster="test", job_seconds=None, **options):
    """The one check's status and words; those after it are not run."""
    setup = setup_for(
        SubmitOptions(entry, overrides=list(map(Override.parse, overrides)), cluster=cluster, **options)
    )
    with closing(job_findings(setup, job_seconds, print)) as job:
        findings = examine(setup, has_entry=bool(entry), job=job if job_seconds else None)
        found = next(each for each in findings if each.check == check)
    return f"{found.status}: {found.detail}"


def locally(check, *arguments, **options):
    return verdict(check, *arguments, cluster="here", **options)


@pytest.fixture
def here(own_profile):
    """A profile without Slurm, for the checks that need none."""

    def write(**values):
        own_profile(
            "here", **{"extends": "workstation", "binds": host_binds(), "python": sys.executable} | values
        )

    write()
    return write


def environment_with(folder, **versions):
    """A real virtual environment, whose packages have nothing but a version."""
    venv.create(folder)
    packages = next(folder.glob("lib/*/site-packages"))
    for name, version in versions.items():
        (packages / f"{name}.py").write_text(f"__version__ = {version!r}")
    return str(folder)


@pytest.mark.slurm
@pytest.mark.container
def test_a_sound_set_up_passes_and_trains(accounting_slurm, site, empty_image, photos, project):
    site(setup=["true"], project_roots=[str(project.parent)])
    options = ["--cluster", "test", "--account", "def-lab", "--image", empty_image, "--data", photos]
    rows = json.loads(tune("doctor", "smallnet_a", *options, "--job", "--seconds", 1, "--json").stdout)
    details = {row["check"]: row["detail"] for row in rows if row["status"] == "ok"}
    checks = "slurm,request,fair share,modules,image,binds,data,output,group,job,forecast"
    assert list(details) == checks.split(","), rows
    assert "should start" in details["request"] and "torch 2." in details["image"]
    assert "16 training, 16 validation images in 2 classes (0, 200)" in details["data"]
    assert "images/s" in details["job"] and "GPU-hours" in details["forecast"]
    assert not list(project.glob("runs/*")) and not accounting_slurm.run("squeue", "-h")


@pytest.mark.slurm
def test_a_controller_that_is_down(start_slurm, site):
    start_slurm(nodes=[Node()], extra_conf="MessageTimeout=2").stop_controller()
    result = tune("doctor", "shell", "--cluster", "test", code=2)
    assert "not answering" in " ".join(result.stdout.split()) and "Failed: slurm." in result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_no_sbatch(only_commands):
    only_commands()
    assert verdict("slurm", cluster="fir").startswith("failed: There is no sbatch")


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("overrides", "account", "words"),
    [
        ([], "def-other", "sshare -U"),
        (["resources.partition=vip"], None, "sinfo"),
        (["resources.qos=high"], None, "resources.qos"),
        (["resources.time=3d"], None, "lower --time"),
        (["resources.gpu_type=a100"], None, "sinfo -o"),
        (["resources.gpus=5"], None, "the nearest is --gpus 4"),
        (["resources.parallel=60"], None, "max_array"),
    ],
)
def test_requests_that_the_site_refuses(overrides, account, words, accounting_slurm, site):
    found = verdict("request", "shell", *overrides, account=account)
    assert found.startswith("failed") and words in found


@pytest.mark.slurm
def test_a_job_that_would_be_accepted_and_wait_for_ever(start_slurm, site):
    slurm = start_slurm(nodes=[Node()], max_time="30:00", extra_conf="EnforcePartLimits=NO")
    slurm.run("sbatch", "--time=1:00:00", "--wrap=true")
    found = verdict("request", "shell", "resources.time=1h")
    assert found.startswith("failed") and "--time" in found
    assert verdict("request", "shell", "resources.time=30m").startswith("ok")


@pytest.mark.slurm
def test_a_low_fair_share(accounting_slurm, site):
    accounting_slurm.run("sacctmgr", "-i", "add", "account", "def-poor", "fairshare=0")
    accounting_slurm.run("sacctmgr", "-i", "add", "user", "root", "account=def-poor")
    accounting_slurm.run("sacctmgr", "-i", "add", "user", "bin,daemon,sys,man,lp,mail", "account=def-lab")
    accounting_slurm.restart_controller()  # it works shares out every five minutes, and at the start
    wait_until(lambda: "def-poor" in accounting_slurm.run("sshare", check=False), "the new account")
    wait_until(lambda: verdict("fair share", account="def-lab").startswith("ok"), "the shares")
    found = verdict("fair share", account="def-poor")
    assert found.startswith("warning") and "charge" in found


def test_modules_that_do_not_load(here):
    here(modules=["apptainer/0.0"])
    assert locally("modules").startswith("failed: `module load apptainer/0.0` failed")


@pytest.mark.container
def test_an_image_without_python_or_with_damage(here, empty_image, tmp_path):
    whole = Path(empty_image).read_bytes()
    (tmp_path / "damaged.sif").write_bytes(whole[:32768] + bytes(len(whole) - 32768))
    assert "did not start" in locally("image", "smallnet_a", image=str(tmp_path / "damaged.sif"))
    here(binds=[], python="python3")
    assert locally("image", "smallnet_a", image=empty_image).startswith("failed: python3 did not start")


def test_environments_without_torch_or_with_the_wrong_one(here, tmp_path, site, only_commands):
    only_commands()
    others = {"torchvision": "0.29.1", "numpy": "2.0", "PIL": "12.0"}
    cases = {
        "cannot import torch": environment_with(tmp_path / "a"),
        "has torch 1.13.1, and the trainer needs 2.11": environment_with(
            tmp_path / "b", torch="1.13.1", **others
        ),
    }
    for words, image in cases.items():
        assert words in locally("image", "smallnet_a", image=image)
        assert words in tune("image", image, "--check", code=2).stderr
    image = environment_with(tmp_path / "c", torch="2.14.1+cpu", **others)
    assert "cannot build smallnet" in locally("image", "smallnet_a", image=image)
    assert "built without CUDA" in verdict("image", "", image=image, cluster="local")
    assert verdict("image", "", "resources.gpus=0", image=image, cluster="local").startswith("ok")


@pytest.mark.container
def test_binds_that_are_missing(here, empty_image):
    assert locally("binds", "shell", "binds=/no/such", image=empty_image).startswith(
        "failed: /no/such does not"
    )
    here(binds=["/no/such"])
    assert locally("binds", image=empty_image).startswith("warning: /no/such will be left out")


def test_data_that_is_missing_or_no_dataset(here, tmp_path):
    image = environment_with(tmp_path / "env")
    for data, words in [
        (None, "no data was given"),
        ("gone", "no such file"),
        ("models", "no images|no dataset"),
    ]:
        found = locally("data", "smallnet_a", data=data, image=image)
        assert found.startswith("failed") and any(word in found for word in words.split("|"))


@pytest.mark.container
def test_data_that_only_the_host_can_read(here, empty_image, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("APPTAINER_NO_MOUNT", "tmp")
    here(binds=["/usr", sys.base_prefix], python=f"{sys.base_prefix}/bin/python3")
    entry = ("mine", "command=" + json.dumps(["python3", "mine.py"]))
    subset = tmp_path / "subset"
    (subset / "val").mkdir(parents=True)
    (subset / "val/0").symlink_to(photos / "val/0")
    (subset / "train").symlink_to(photos / "train")
    assert locally("data", *entry, data=str(subset), image=empty_image).startswith("ok")
    (subset / "extra/deep/down").mkdir(parents=True)
    (tmp_path / "outside").touch()
    (subset / "extra/deep/down/link").symlink_to(tmp_path / "outside")
    assert "cannot read" in locally("data", *entry, data=str(subset), image=empty_image)


def test_a_package_that_the_image_lacks(here, project, tmp_path):
    (project / "mine.py").write_text(
        "import json, helpers\ntry:\n    import apex\nexcept ImportError:\n    pass"
    )
    (project / "helpers.py").write_text("from einops.layers import torch\nimport present")
    entry, image = ("mine", 'command=["python", "mine.py"]'), environment_with(tmp_path / "env", present="1")
    found = locally("program", *entry, image=image)
    assert found.startswith("failed: mine.py imports einops, which") and "tune image --package" in found
    (project / "net.py").write_text("import not_installed")
    assert "needs not_installed, which" in locally("image", "smallnet_a", "model=net:Net")


def test_weights_that_are_missing_or_of_another_model(here, project, photos):
    import torch

    setup = setup_for(SubmitOptions("smallnet_a", overrides=[Override("weights", "w.pt")], cluster="here"))
    with pytest.raises(UserError, match="w.pt is not a file that you can read; correct the path"):
        weights_load(setup, image_works=True)
    torch.save(torch.nn.Conv2d(1, 1, 1).state_dict(), project / "w.pt")
    with pytest.raises(UserError, match="does not fit the model: it lacks stages.0.conv.weight"):
        weights_load(setup, image_works=True)


def test_output_that_cannot_be_written_or_would_not_fit(here, project):
    assert "is not a folder" in locally("output", out="./mine.py/x")
    assert locally("output", out="/proc/sys/x").startswith("failed")
    here(no_output_under=[str(project)])
    assert "cannot work under" in locally("output")
    here(file_quotas={str(project.parent): 1300})
    assert "1,400 more files would pass the quota of 1,300" in locally("output")
    here()
    assert "36.9 TB are needed" in locally("output", "resnet50_many")


def test_output_on_a_disk_that_other_nodes_cannot_see(only_commands):
    only_commands()
    assert verdict("output", cluster="local", out="/dev/shm/runs").startswith("warning")


@pytest.mark.skipif(os.geteuid() != 0, reason="giving away a folder needs root")
def test_the_wrong_group_and_its_fix(here, project):
    here(project_roots=[str(project.parent)])
    os.chown(project, -1, 4321)
    found = locally("group")
    assert found.startswith("failed")
    subprocess.run(found.split("`")[1], shell=True, check=True)
    assert locally("group") == "ok: new files will belong to 4321"


@pytest.mark.slurm
def test_a_job_whose_program_fails(start_slurm, site, tmp_path):
    slurm = start_slurm(nodes=[Node()])
    found = verdict("job", "mine", "lr=0.5", job_seconds=1, image=environment_with(tmp_path / "env"))
    assert found.startswith("failed") and "a rate that breaks" in found
    assert "a rate that breaks" in Path(found.rpartition("Its log is\n")[2]).read_text()
    assert not slurm.run("squeue", "-h")


@pytest.mark.slurm
def test_a_job_that_dies_before_its_worker_starts(start_slurm, site):
    start_slurm(nodes=[Node()])
    site(setup=['[ -z "$SLURM_JOB_ID" ] || exit 1'])
    assert verdict("job", job_seconds=1).startswith("failed: the job ended before it had trained")


@pytest.mark.slurm
def test_a_waiting_job_is_explained_and_cancelled_when_the_user_leaves(start_slurm, site, project):
    slurm = start_slurm(nodes=[Node()])
    site(sbatch=["--begin=now+1hour"])
    argv = [sys.executable, "-m", "tuner", "doctor", "shell", "--job", "--cluster", "test"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as doctor:
        assert any("earliest start has not come" in line for line in doctor.stderr)
        doctor.send_signal(signal.SIGHUP)
    assert not slurm.run("squeue", "-h") and not list(project.glob("runs/*"))


def test_a_forecast_for_a_program_of_ones_own(here, tmp_path):
    found = locally("forecast", "mine", job_seconds=1, image=environment_with(tmp_path / "env"))
    assert found.startswith("ok: a full training takes about")
    hours = float(found.partition("at most ")[2].split()[0])
    assert hours >= 0.5  # two trials of 9,000 epochs of at least 0.2 s come to 1


def test_the_definition_pins_versions_and_quotes_what_it_is_given(tmp_path):
    wheels = tmp_path / "my $(wheels)"
    wheels.mkdir()
    (wheels / "a.whl").touch()
    for base in ("docker", "debootstrap"):
        text = definition(base, mirror="http://mirror.example/debian", wheels=wheels, packages=["timm>=1"])
        assert "torch==2.14.1" in text and '"timm>=1"' in text and r'my \$(wheels)"/*.whl' in text
        for section in text.split("\n%")[1:-1]:
            subprocess.run(["sh", "-n"], input=section.partition("\n")[2], text=True, check=True)


@pytest.mark.parametrize(
    ("cluster", "is_old"), [("cedar", True), ("beluga", True), ("piz-daint", True), ("fir", False)]
)
def test_sites_with_old_cards_get_a_torch_that_has_kernels_for_them(cluster, is_old):
    assert ("torch==2.14.1+cu126" in tune("image", "--dry-run", "--cluster", cluster).stdout) == is_old


@pytest.mark.container
def test_a_built_image_that_fails_its_check_does_not_get_its_name(project):
    require("apptainer")
    (project / "templates").mkdir()
    (project / "templates/image.def.j2").write_text("Bootstrap: scratch\n")
    assert "failed its check" in tune("image", "new.sif", code=2).stderr
    assert [path.name[:11] for path in project.glob("*.sif")] == ["new-failed-"]
    assert "exists" in tune("image", "mine.py", code=2).stderr


def test_the_python_that_a_command_names_must_be_there(here, tmp_path):
    image = environment_with(tmp_path / "env", torch="2.14.0")
    assert locally("image", "mine", 'command=["python", "mine.py"]', image=image).startswith("ok")
    found = locally("image", "mine", 'command=["python2.1", "mine.py"]', image=image)
    assert found.startswith("failed: python2.1 did not start") and "`command`" in found


@pytest.mark.slurm
def test_the_memory_that_is_asked_for_is_checked(accounting_slurm, site):
    assert "3 GB" in verdict("request", "", "resources.memory=3G", account="def-lab")
    options = ["--cluster", "test", "--account", "def-lab", "--memory", "9000G", "--json"]
    rows = json.loads(tune("doctor", "shell", *options, code=2).stdout)
    assert [row["check"] for row in rows if row["status"] == "failed"] == ["request"]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["bash", "mine.py", "--log", "new.sh"], "ok"),
        (["bash", "-u", "gone.sh"], "failed"),
        (["bash", "-c", "gone.sh"], "skipped"),
        (["bash", "/in/the/image.sh"], "skipped"),
        (["bash", "{n}.sh"], "skipped"),
    ],
)
def test_the_script_that_a_command_starts_must_be_there(here, command, status):
    assert locally("program", "shell", f"command={json.dumps(command)}").startswith(status)
