"""Fixtures for tests of sites: an empty project, its own profiles, and a Slurm on request."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.slurm import PrivateSlurm, tiny_image


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty project as the working folder, for a user with no settings, on no known site."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("TUNE_CONFIG_DIR", "TUNE_RUNS", "CC_CLUSTER", "CLUSTER_NAME", "SBATCH_ACCOUNT"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def own_profile(project):
    def write(name="lab", **values):
        path = project / "templates" / "profiles" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
        return path

    return write


@pytest.fixture
def start_slurm(monkeypatch):
    """Starts a Slurm of the given shape for this test, and points Slurm's commands at it."""
    with ExitStack() as cleanup:

        def start(**shape):
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="slurm-"))
            slurm = cleanup.enter_context(PrivateSlurm(folder, **shape))
            monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
            return slurm

        yield start


@pytest.fixture(scope="session")
def shared_accounting_slurm():
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as folder,
        PrivateSlurm(folder, max_submit=40, max_array=50, max_time="1-00:00:00") as slurm,
    ):
        yield slurm


@pytest.fixture
def accounting_slurm(shared_accounting_slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", shared_accounting_slurm.env["SLURM_CONF"])
    yield shared_accounting_slurm
    shared_accounting_slurm.cancel_all()


@pytest.fixture(scope="session")
def empty_image(tmp_path_factory):
    return str(tiny_image(tmp_path_factory.mktemp("image")))


@pytest.fixture
def only_commands(tmp_path, monkeypatch):
    """Makes PATH hold only these real commands, and these scripts."""

    def restrict(*real, **scripts):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for name in real:
            (folder / name).symlink_to(shutil.which(name))
        for name, body in scripts.items():
            script = folder / name.replace("_", "-")
            script.write_text(f"#!/bin/sh\n{body}\n")
            script.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder))

    return restrict
