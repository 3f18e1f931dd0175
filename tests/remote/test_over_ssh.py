"""Through a real ssh, a jump host and a real sshd, as another user."""

import json
import os
import pty
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.slurm import PrivateSlurm, wait_until, write_test_profile

pytestmark = pytest.mark.ssh


def test_arguments_stay_text_and_output_and_status_are_as_at_home(laptop):
    odd = "a b; $(touch ran) `x` 'é' \"q\" !* ~ \\ #"
    laptop.entries(mine={"command": ["true"], "lr": [1, 2]})
    arguments = ("expand", "mine", "--json", "--set", f"note={odd}")
    at_home, there = laptop.tune(*arguments), laptop.on(*arguments)
    assert there.stdout == at_home.stdout
    assert json.loads(there.stdout)[0]["params"]["note"] == odd
    logins = laptop.sshd.logins()
    at_home, there = laptop.tune("expand", "nime", code=2), laptop.on("expand", "nime", code=2)
    assert (there.stdout, there.stderr) == ("", at_home.stderr)
    assert laptop.sshd.logins() == logins


def test_a_terminal_here_is_a_terminal_there(laptop, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen, end = pty.openpty()
    process = laptop.start("clusters", stdout=end, stderr=end)
    os.close(end)
    shown = b""
    with suppress(OSError):
        while content := os.read(screen, 4096):
            shown += content
    assert process.wait() == 0
    assert b"\x1b[" in shown
    assert b"\r\r" not in shown


def test_a_missing_or_older_tune_is_named_with_the_command_that_installs_ours(laptop):
    tune, script = laptop.sshd.tune, laptop.sshd.tune.read_text()
    changed = laptop.sshd.package / "changed.py"
    try:
        changed.write_text("# another build")
        assert "cluster has tune 0.1.0 (build" in laptop.on("status").stderr
        tune.write_text('#!/bin/sh\n[ "$1" = --version ] && echo tune 0.0.9\n')
        said = laptop.on("status", code=2).stderr
        assert "has tune 0.0.9, which cannot work" in said
        tune.chmod(0o644)
        said = laptop.on("status", code=2).stderr
        assert "cluster has no tune. To install it: tune --on cluster install" in said

        # Offline: our libraries stand in for what pip would fetch.
        venv = laptop.sshd.home / ".local/share/tune/venv"
        venv.parent.mkdir(parents=True)
        shutil.copytree(
            laptop.sshd.folder / "venv", venv, symlinks=True, ignore=shutil.ignore_patterns("tune*")
        )
        for path in (venv, *venv.rglob("*")):
            os.chown(path, laptop.sshd.user.pw_uid, -1, follow_symlinks=False)
        laptop.sshd.set_login(PIP_NO_INDEX=1, PIP_NO_DEPS=1, PIP_NO_COMPILE=0, PIP_IGNORE_INSTALLED=1)
        assert "cluster now has tune" in laptop.on("install").stdout
        assert "has tune" not in laptop.on("clusters").stderr
    finally:
        shutil.rmtree(laptop.sshd.home / ".local/share", ignore_errors=True)
        changed.unlink()
        tune.write_text(script)
        tune.chmod(0o755)


def test_a_remembered_host_has_its_folder_and_setup(laptop):
    laptop.entries(mine={"command": ["true"]})
    laptop.tune("remote", "cluster", "--folder", "$DISK/my code", "--setup", "export DISK=~/scratch")
    laptop.tune("init", "--cluster", "workstation")
    assert (laptop.sshd.home / "scratch/my code/tune.json").exists()
    assert not (laptop.root / "tune.json").exists()
    laptop.tune("remote", "--setup", "module load nothing")
    assert "`module load nothing` failed" in laptop.tune("status", code=2).stderr
    assert "No sweeps" in laptop.tune("status", "--here").stderr


@pytest.fixture
def slurm():
    with tempfile.TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)
        with PrivateSlurm(folder) as slurm:
            yield slurm


@pytest.mark.slurm
def test_a_sweep_from_edit_to_winner_over_a_connection_that_drops(laptop, slurm):
    sshd, stage = laptop.sshd, laptop.sshd.folder / "stage"
    stage.mkdir()
    stage.chmod(0o777)
    # The first sbatch waits, so that the connection can drop in the middle of the submission.
    wait = f"touch {stage}/asked; until [ -e {stage}/go ]; do sleep 0.1; done"
    (stage / "sbatch").write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("sbatch")} "$@"\n')
    (stage / "sbatch").chmod(0o755)
    sshd.set_login(**slurm.env, PATH=f"{stage}:/usr/bin:/bin", TUNE_CONFIG_DIR=stage)
    write_test_profile(stage, python=str(sshd.venv_python), binds=[])
    program = Path(__file__).parents[1].joinpath("support/program.py").read_text()
    (laptop.root / "train.py").write_text(program + "\nprint('my edit')\n")
    entry = {"command": [sshd.python, "train.py"], "epoch": 2, "x": [0.1, 0.5], "env": {"STAGE": str(stage)}}
    laptop.entries(mine=entry | {"resources": {"gpus": 1, "parallel": 1}})
    (stage / "hold").touch()

    submitting = laptop.start("submit", "mine", "--cluster", "test")
    wait_until(lambda: (stage / "asked").exists() or submitting.poll() is not None, "sbatch")
    assert submitting.poll() is None, submitting.communicate()[1]
    sshd.drop()
    assert "the connection dropped" in submitting.communicate()[1]
    assert submitting.returncode == 2
    (stage / "go").touch()
    wait_until(lambda: list(laptop.there.glob("runs/mine/*/mine/attempt-1/checkpoints/state")), "an epoch")
    assert "No new job is needed" in laptop.on("submit", "mine").stdout
    assert slurm.run("squeue", "-ht", "running", "-o", "%U").split() == [str(sshd.user.pw_uid)]

    watching = laptop.start("status", "mine", "--watch")
    assert "1 running" in watching.stdout.readline()
    os.killpg(watching.pid, signal.SIGINT)
    assert watching.wait() == 130
    logins = sshd.logins()

    laptop.tune("pull", "mine")
    assert sshd.logins() == logins  # Ctrl-C has spared the shared connection
    said = laptop.tune("status", "mine").stdout
    assert "1 running on test" in said
    assert "while it was still going" in " ".join(said.split())
    assert "resume" not in said

    page = laptop.root / "runs/mine/report.html"
    watching = laptop.start("report", "mine", "--watch")
    wait_until(page.exists, "the page")
    sshd.stop()
    next(line for line in watching.stderr if "out of reach" in line)
    (stage / "hold").unlink()
    sshd.start()
    assert watching.wait(timeout=120) == 0
    assert "66.67" in page.read_text()

    laptop.tune("remote", "cluster")
    sshd.stop()
    try:
        best = json.loads(laptop.tune("best", "mine", "--json").stdout)
        assert "cannot log in" in laptop.tune("status", "mine", code=2).stderr
    finally:
        sshd.start()
    assert [(row["params"]["x"], row["attempts"]) for row in best] == [(0.5, 1), (0.1, 1)]
    assert len((stage / "starts").read_text().splitlines()) == 2
    assert all("my edit" in log.read_text() for log in page.parent.glob("*/*.stdout"))
