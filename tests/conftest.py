import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_own_setup(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        for name in list(os.environ):
            if name.startswith(("SLURM_", "SBATCH_")) or name in ("TUNE_RUNS", "TUNE_CONFIG_DIR", "COLUMNS"):
                patch.delenv(name)
        yield
