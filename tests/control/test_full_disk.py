"""A disk that paused trials' checkpoints have filled, and the way out with tune alone."""

import errno
from pathlib import Path

import pytest

from tests.store.test_claims import claim, submit, worker
from tests.store.test_index import end
from tests.support.cli import tune
from tuner.common.state import Outcome, SweepState
from tuner.store.reading import read_snapshot
from tuner.store.records import SweepEnd
from tuner.store.sweeps import folder as sweeps


@pytest.fixture
def full(tmp_path):
    folder = submit(tmp_path / "out", 8, stopping="asha", reduction=99)
    claimer = worker(folder)
    for _ in range(8):
        end(claimer, claim(claimer), Outcome.PAUSED, size=1000)
    return folder


def test_a_cancel_is_recorded_although_nothing_can_be_written(full, monkeypatch):
    def no_room(path, _value):
        raise OSError(errno.EDQUOT, "Disk quota exceeded", path)

    monkeypatch.setattr(sweeps, "write_json", no_room)
    full.mark(1, sweeps.DISK_FULL)
    assert full.end() == sweeps.DISK_FULL
    full.mark(1, SweepEnd(SweepState.CANCELLED))
    assert full.ending() == SweepState.CANCELLED


def test_clean_frees_the_paused_trials_of_a_halted_sweep_but_not_its_leaders(full):
    assert "no checkpoints to delete" in tune("clean", full.out, "--yes").stdout
    full.mark(1, sweeps.DISK_FULL)
    assert "8 kB are checkpoints" in " ".join(tune("status", full.out).stdout.split()).replace(".0", "")
    tune("clean", full.out, "--yes")
    trials = read_snapshot(full.out).trials
    assert [trial.state for trial in trials] == ["stopped"] * 6 + ["paused"] * 2
    assert (
        len(list(Path(full.out).rglob("state"))) == 2 == sum(bool(trial.checkpoint_bytes) for trial in trials)
    )
