import pytest

from tests.release.user import ROOT, Tune, UserProject, unpack_release


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def project(tmp_path):
    project = UserProject(tmp_path)
    yield project
    if project.out.exists():
        Tune(ROOT, project)("cancel", "mine", "--now", code=None)


@pytest.fixture
def released(released_code, project):
    """Runs the first release's `tune` in the project."""
    return Tune(released_code, project)


@pytest.fixture
def today(project):
    """Runs this checkout's `tune` in the project."""
    return Tune(ROOT, project)
