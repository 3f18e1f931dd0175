"""What every backend promises, with real workers."""

import os
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.project import Project, project_on_slurm
from tuner.cluster.allocation import Need
from tuner.cluster.backend import Backends
from tuner.cluster.profiles.detection import choose_profile
from tuner.common.errors import UserError
from tuner.space.sweep import Resources
from tuner.store.profile import BACKENDS
from tuner.store.sweeps.folder import SweepFolder

MARKS = {"slurm": [pytest.mark.slurm]}


@pytest.fixture(params=[pytest.param(name, marks=MARKS.get(name, [])) for name in BACKENDS])
def name(request):
    return request.param


@pytest.fixture
def backend(name):
    return Backends(poll_seconds=0)[name]


@pytest.fixture
def project(name, tmp_path, monkeypatch):
    with ExitStack() as stack:
        project = (
            stack.enter_context(project_on_slurm(tmp_path, as_root=True))
            if name == "slurm"
            else Project(tmp_path)
        )
        for variable, value in project.env.items():
            monkeypatch.setenv(variable, value)
        stack.callback(project.close)
        yield project


@pytest.fixture
def profile(project, name):
    profile = choose_profile(project.cluster)
    assert profile.backend == name
    return profile


def test_a_request_is_resolved_or_refused_with_the_nearest(backend, profile):
    request = backend.resolve(profile, Resources(gpus=2, cpus=4, time=600, parallel=3), None)
    assert (request.gpus, request.tasks_per_node, request.cpus_per_task) == (2, 2, 2)
    assert (request.time, request.grace_time, request.parallel) == (600, 100, 3)
    assert backend.resolve(profile, Resources(gpus=2, launch="per_node"), None).tasks_per_node == 1
    with pytest.raises(UserError, match="the nearest is --"):
        backend.resolve(profile, Resources(gpus=5, nodes=2), None)
    with pytest.raises(UserError, match="resources.grace_time"):
        backend.resolve(profile, Resources(time=600, grace_time=600), None)


def test_what_could_never_start_is_refused(backend, profile, only_commands):
    request = backend.resolve(profile, Resources(gpus=1), None)
    backend.check(profile, request)
    only_commands()  # neither sbatch nor nvidia-smi
    with pytest.raises(UserError):
        backend.check(replace(profile, fake_gpus=False), request)


def test_workers_are_started_once_known_to_live_and_killed(backend, project):
    project.entry(x=[0.1, 0.2], resources={"gpus": 0, "parallel": 2})
    project.hold()
    project.freeze()
    folder = SweepFolder.named(project.out, "mine")
    assert not backend.workers(folder).has_jobs

    started = backend.start(folder, folder.version(), Need(demand=2))
    assert started.job_id and started.workers == 2
    assert backend.start(folder, folder.version(), Need(demand=2)).job_id is None
    owners = {trial.owner for trial in project.until_held(2)}
    assert len(owners) == 2 and backend.workers(folder).has_jobs
    assert all(map(backend.can_ask_about, owners))
    assert backend.dead_among(owners) == set()

    # The same id in an earlier life is dead. Of one that is gone on another site, nothing is known.
    owner = next(iter(owners))
    earlier = replace(owner, life=owner.life - 10 * os.sysconf("SC_CLK_TCK"))
    elsewhere = replace(earlier, site="elsewhere")
    assert backend.dead_among([owner, earlier, elsewhere]) == {earlier}
    assert not backend.can_ask_about(elsewhere)

    assert backend.kill(folder, owners)
    project.until(lambda: backend.dead_among(owners) == owners)
