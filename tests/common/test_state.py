"""The states that are derived from what was recorded."""

import pytest

from tuner.common.state import OPEN, Cause, Outcome, Reason, State, SweepState, sweep_state, trial_state


@pytest.mark.parametrize(
    ("last", "more", "state"),
    [
        (None, {}, "pending"),
        ("running", {}, "running"),
        ("lost", {}, "pending"),
        ("interrupted", {}, "pending"),
        ("cancelled", {}, "pending"),
        ("cancelled", {"sweep": SweepState.CANCELLED}, "cancelled"),
        ("paused", {"sweep": SweepState.FINISHED}, "stopped"),
        ("paused", {"sweep": SweepState.HALTED}, "paused"),
        ("running", {"sweep": SweepState.CANCELLED}, "running"),
        ("running", {"dropped": True}, "cancelled"),
        ("failed", {}, "failed"),
        ("failed", {"retry": True}, "pending"),
    ],
)
def test_a_trials_state(last, more, state):
    assert trial_state(last and Outcome(last), **more) is State(state)


@pytest.mark.parametrize("last", [None, *Outcome])
@pytest.mark.parametrize("sweep", SweepState)
def test_nothing_but_its_own_attempt_ends_a_trial_with_a_result(last, sweep):
    alone = trial_state(last)
    for dropped in (False, True):
        state = trial_state(last, dropped=dropped, sweep=sweep)
        assert (state == State.COMPLETED) == (last == Outcome.COMPLETED)
        assert alone in OPEN or state == alone


@pytest.mark.parametrize(
    ("ending", "facts", "state"),
    [
        (None, {"is_busy": True, "has_jobs": False, "has_work": False}, "active"),
        (None, {"is_busy": False}, "active"),
        (None, {"is_busy": False, "has_jobs": False}, "idle"),
        (None, {"is_busy": False, "has_jobs": False, "has_work": False}, "finished"),
        ("finished", {"is_busy": True}, "active"),
        ("finished", {"is_busy": False}, "finished"),
        ("cancelled", {"is_busy": True}, "cancelled"),
        ("halted", {"is_busy": False}, "halted"),
    ],
)
def test_a_sweeps_state(ending, facts, state):
    assert sweep_state(ending and SweepState(ending), **facts) is SweepState(state)


def test_a_cancel_counts_for_more_than_a_pause():
    assert Reason.CANCEL.overrides(Reason.PAUSE) and not Reason.PAUSE.overrides(Reason.CANCEL)


def test_the_words_of_a_later_release_are_read():
    assert (Cause("licence"), Reason("maintenance")) == (Cause.PROGRAM, Reason.OUTSIDE)
