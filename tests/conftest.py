import compileall
import os
from pathlib import Path

import pytest

import tuner
from tests.support.parameter_file import ParameterFile
from tests.support.project import Project


def pytest_configure():
    # Idle threads that spin would take the cores from the tests that run beside them.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_own_setup(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        for name in list(os.environ):
            if name.startswith(("SLURM_", "SBATCH_")) or name in ("TUNE_RUNS", "TUNE_CONFIG_DIR", "COLUMNS"):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def _compiled():
    """As after an installation. The tests start thousands of processes, and each would compile tune anew."""
    compileall.compile_dir(Path(tuner.__file__).parent, quiet=1)


@pytest.fixture
def file(tmp_path):
    return ParameterFile(tmp_path / "parameters.json")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
