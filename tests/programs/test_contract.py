"""What every kind of program must do. A new kind gets an entry in `ENTRIES`."""

import json

import pytest

from tuner.common.errors import UserError
from tuner.programs.code import ENTRIES as WORKERS_SCRIPTS
from tuner.programs.code import FrozenCode
from tuner.programs.kinds import KINDS, program_of
from tuner.programs.program import Runtime
from tuner.search.next_entry import as_entry
from tuner.space import grid, names
from tuner.space.sweep import Sweep
from tuner.workspace.trial_files import TrialFiles

VALUES = {"epoch": 3, "seed": [1, 2], "momentum": [0, 0.9], "resources": {"trials_per_gpu": 2}}
ENTRIES = {
    "builtin": {"model": "resnet18"},
    "command": {"command": ["python", "train.py", "{seed}", "{momentum}", "{data}"]},
    "function": {"function": "train:fit"},
}


def test_every_kind_is_tried():
    assert set(ENTRIES) == {"builtin", *KINDS}


@pytest.fixture(params=ENTRIES)
def program(request, file):
    return program_of(file.load(ENTRIES[request.param] | VALUES, name="mine"))


@pytest.fixture
def points(program):
    return list(grid.points(program.sweep))


@pytest.fixture
def runtime(tmp_path):
    files = TrialFiles(*(tmp_path / name for name in TrialFiles.__annotations__))
    return Runtime("python3", FrozenCode(tmp_path / "code-1"), tmp_path, "/my data", False, files)


def test_each_point_has_a_name_of_its_own_that_gives_its_values_back(program, points):
    named = [program.trial_name(point) for point in points]
    assert len(set(named)) == len(points) == 4
    for point, (run, config) in zip(points, named, strict=True):
        assert "/" not in run + config
        assert names.decode(config).items() >= {key: point[key] for key in ("seed", "momentum")}.items()
        assert program.trial_name(program.identity(point)) == (run, config)


def test_it_is_the_same_program_after_freezing_and_as_an_entry(program, points, file):
    frozen = Sweep.from_json(json.loads(json.dumps(program.sweep.to_json())))
    for sweep in (frozen, file.load(as_entry(program.sweep), name="mine")):
        assert type(program_of(sweep)) is type(program)
        assert list(grid.points(sweep)) == points


def test_a_trial_is_told_its_values_and_its_data(program, points, runtime):
    params = program.identity(points[-1])
    arguments = program.arguments(params, runtime)
    assert arguments and all(type(argument) is str for argument in arguments)
    assert json.loads(json.dumps(program.values(params, runtime))).items() >= params.items()
    assert program.data(params, runtime) == "/my data"
    assert not set(program.entry_scripts) & set(WORKERS_SCRIPTS)


def test_missing_data_is_refused_by_name(program, tmp_path):
    with pytest.raises(UserError, match="absent"):
        program.check_data(str(tmp_path / "absent"))


def test_trials_on_one_gpu_divide_evenly_among_its_processes(program, points):
    assert program.sweep.resources.trials_per_gpu % program.processes == 0
    assert {program.sharing_key(points[0])} == {program.sharing_key(dict(points[0]))}


def test_its_length_is_its_epochs(program, points):
    assert program.length(points[0]) == program.axis(points[0]).end == 3
