from contextlib import ExitStack

import pytest

from tests.support.project import project_on_slurm
from tests.support.slurm import tiny_image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return tiny_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def site(tmp_path):
    """Makes a project with a Slurm of its own: `site(profile={...}, max_array=10)`."""
    (tmp_path / "local").mkdir()
    with ExitStack() as stack:

        def make(profile=None, root=tmp_path, **options):
            profile = {"node_local": str(tmp_path / "local")} | (profile or {})
            return stack.enter_context(project_on_slurm(root, profile, **options))

        yield make


@pytest.fixture
def project(site):
    return site()
