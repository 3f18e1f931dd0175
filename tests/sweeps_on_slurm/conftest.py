import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.project import project_on_slurm
from tests.support.slurm import tiny_image


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return tiny_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def tmp_path():
    """In place of pytest's own, which only root can reach."""
    with tempfile.TemporaryDirectory(prefix="site-", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def site(tmp_path, request):
    """Makes a project with a Slurm of its own: `site(profile={...}, max_array=10)`.

    An ordinary user submits, unless the test needs this very Python, in an image or for its scripts.
    """
    (tmp_path / "local").mkdir()
    (tmp_path / "local").chmod(0o1777)
    as_root = bool(request.node.get_closest_marker("container")) or getattr(request.module, "AS_ROOT", False)
    with ExitStack() as stack:

        def make(profile=None, root=tmp_path, **options):
            profile = {"node_local": str(tmp_path / "local")} | (profile or {})
            return stack.enter_context(project_on_slurm(root, profile, as_root=as_root, **options))

        yield make


@pytest.fixture
def project(site):
    return site()
