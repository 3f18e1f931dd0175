import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import tune
from tests.support.sshd import PrivateSshd
from tuner.remote.hosts import Host
from tuner.remote.session import Session
from tuner.remote.wire import Wire


@pytest.fixture(scope="session")
def _sshd():
    with tempfile.TemporaryDirectory(prefix="sshd-") as folder, PrivateSshd(folder) as sshd:
        sshd.install_tune()
        yield sshd


class Laptop:
    """A project on a machine with no Slurm, beside the cluster's sshd."""

    def __init__(self, root, sshd):
        self.root, self.sshd = root, sshd
        self.there = sshd.home / "tune-projects" / root.name
        self.env = sshd.laptop_env

    def tune(self, *arguments, **options):
        return tune(*arguments, cwd=self.root, env=self.env, **options)

    def on(self, *arguments, **options):
        return self.tune("--on", "cluster", *arguments, **options)

    def start(self, *arguments, **streams):
        """In a process group of its own, as a shell's job is."""
        return subprocess.Popen(
            [sys.executable, "-m", "tuner", "--on", "cluster", *arguments],
            cwd=self.root,
            env=os.environ | self.env,
            text=True,
            process_group=0,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def entries(self, **entries):
        (self.root / "models").mkdir(exist_ok=True)
        (self.root / "models/parameters.json").write_text(json.dumps(entries))


@pytest.fixture
def laptop(_sshd, tmp_path):
    _sshd.set_login()
    return Laptop(tmp_path, _sshd)


@pytest.fixture(scope="session")
def _served():
    """The host's tune at the end of two pipes, for what does not depend on ssh."""
    argv = [sys.executable, "-m", "tuner", "--serve-remote"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        next(line for line in server.stdout if b"serving" in line)
        yield Session(Host("cluster"), Wire(server.stdout, server.stdin), "", [])


@pytest.fixture
def session(_served, tmp_path, monkeypatch):
    """The current folder is the laptop's project."""
    (tmp_path / "laptop").mkdir()
    monkeypatch.chdir(tmp_path / "laptop")
    # As chatty as a login can be. What travels to the laptop is also kept in a file.
    script = 'printf "Welcome!"; IFS= read -rd "" script && eval "$script" > >(exec tee -a "$0")'
    _served.login = ["bash", "-c", script, str(tmp_path / "travelled")]
    _served.folder = _served.ask("enter", folder=str(tmp_path / "project"), only_for=None)["at"]
    return _served


@pytest.fixture
def there(session):
    return Path(session.folder)
