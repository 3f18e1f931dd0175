"""The index makes looks cheap, and may be stale, damaged or lost without a wrong answer."""

import shutil
from dataclasses import replace

import pytest

from benchmarks.counting import calls_under
from tests.store.test_claims import claim, submit, worker
from tuner.common.state import Outcome
from tuner.metrics.records import summarise
from tuner.space.sweep import Resources
from tuner.store.reading import read_snapshot
from tuner.store.records import Ending, Usage
from tuner.store.trials.trial import Trial


def end(claimer, claimed, outcome=Outcome.COMPLETED, *, epochs=1, size=0, tells=True):
    claimed.hand_over()
    (claimed.attempt.checkpoints / "state").write_bytes(bytes(size))
    rows = [{"epoch": epoch, "val_top1": claimed.spec.params["x"]} for epoch in range(1, epochs + 1)]
    claimed.attempt.end(Ending(outcome), Usage(1, checkpoint_bytes=size), summarise(rows, "val_top1", 0))
    if tells:
        claimer.tell(claimed.spec.id)


def test_a_look_and_a_listing_cost_the_same_however_many_have_ended(tmp_path):
    costs = []
    for size in (20, 300):
        folder = submit(tmp_path / str(size), size + 9, stopping="asha")
        claimer = worker(folder)
        for _ in range(size):
            end(claimer, claim(claimer))
        with calls_under(tmp_path) as calls:
            newcomer = worker(folder, "2_0")
            newcomer.look()
            snapshot = read_snapshot(folder.out)
        assert sum(trial.state == "completed" for trial in snapshot.trials) == size
        costs.append(calls.total())
    assert costs[1] < costs[0] + 40 < 150


@pytest.mark.parametrize("harm", ["stale", "lost", "torn"])
def test_every_answer_is_right_whatever_became_of_it(tmp_path, harm):
    folder = submit(tmp_path / "out", 3)
    claimer = worker(folder)
    end(claimer, claim(claimer), Outcome.PAUSED)
    end(claimer, claim(claimer), Outcome.FAILED)
    shutil.copytree(folder.path / "index", tmp_path / "before")
    while claimed := claim(claimer):
        end(claimer, claimed, epochs=2)
    right = read_snapshot(folder.out).trials
    shutil.rmtree(folder.path / "index")
    if harm != "lost":
        shutil.copytree(tmp_path / "before", folder.path / "index")
    for file in folder.path.glob("index/*/*") if harm == "torn" else ():
        file.write_bytes(file.read_bytes()[:20])
    assert read_snapshot(folder.out).trials == right and {trial.state for trial in right} == {
        "completed",
        "failed",
    }
    heir = worker(folder, "2_0", dead=[claimer.me])
    assert [claim(heir) for _ in range(4)] == [None] * 4 and heir.finish()


def test_a_trial_that_was_deleted_is_not_listed_from_it(tmp_path):
    folder = submit(tmp_path / "out", 1)
    claimer = worker(folder)
    end(claimer, claim(claimer))
    shutil.rmtree(folder.out / "x=0")
    assert [trial.state for trial in read_snapshot(folder.out).trials] == ["pending"]


def test_a_trial_that_stopped_cleanly_goes_on_without_a_copy(tmp_path):
    claimer = worker(submit(tmp_path / "out", 1))
    first = claim(claimer)
    end(claimer, first, Outcome.PAUSED, size=9)
    (first.attempt.checkpoints / "latest").symlink_to(first.attempt.checkpoints / "state")
    inode = (first.attempt.checkpoints / "state").stat().st_ino
    second = claim(claimer)
    second.hand_over()
    assert (second.attempt.checkpoints / "latest").stat().st_ino == inode
    assert not first.attempt.checkpoints.exists()


def test_the_least_promising_paused_trials_make_room_and_the_leaders_never(tmp_path):
    folder = submit(tmp_path / "out", 12, stopping="asha", reduction=99)
    version = folder.version()
    folder.publish(
        replace(version, number=2, sweep=replace(version.sweep, resources=Resources(paused_space=4))), "", []
    )
    claimer = worker(folder)
    for _ in range(12):
        end(claimer, claim(claimer), Outcome.PAUSED, size=2**20)
        claimer.evict()
    trials = read_snapshot(folder.out).trials
    assert [trial.state for trial in trials] == ["stopped"] * 8 + ["paused"] * 4
    assert [bool(Trial(folder.out / trial.id).checkpoint_bytes({})) for trial in trials] == [False] * 8 + [
        True
    ] * 4
    assert "paused_space" in trials[0].mark and sum(trial.checkpoint_bytes for trial in trials) == 4 * 2**20


def test_where_nobody_can_post_the_others_hours_are_read_from_their_files(tmp_path):
    folder = submit(tmp_path / "out", 9, gpu_hours=99)
    (folder.path / "index").touch()
    workers = [worker(folder, f"1_{number}") for number in range(4)]
    for claimed in [claim(each) for each in workers]:
        claimed.attempt.beat(Usage(3600, 1))
    workers[-1].look()
    assert sum(trial.gpu_hours for trial in workers[-1].history()) == 4
