"""No trial is judged by a value that may have been taken before training."""

import pytest

from tuner.common.state import State
from tuner.metrics.axis import PLAIN, USUAL, Counting
from tuner.store.records import TrialRecord
from tuner.store.sweeps.history import held_back, view_of
from tuner.worker.attempts.diagnosis import words_about_nan

FROM_ZERO_OR_NOT = Counting(None, False, False)


@pytest.mark.parametrize(
    ("own", "settled", "allowed", "keeps_curve"),
    [
        (Counting(1, None, False), Counting(), ("go",), True),
        (FROM_ZERO_OR_NOT, FROM_ZERO_OR_NOT, ("go", "pause"), True),
        (FROM_ZERO_OR_NOT, USUAL, ("go", "pause", "stop"), True),
        (FROM_ZERO_OR_NOT, PLAIN, ("go", "pause", "stop"), False),
        (PLAIN, Counting(), ("go", "pause", "stop"), True),
    ],
)
def test_verdicts_wait_for_the_record(own, settled, allowed, keeps_curve):
    record = TrialRecord("r", "c", {}, "s", State.PAUSED, curve=[(1, 0.5)], counting=own)
    view = held_back(view_of(record, 1), record, settled)
    assert (view.allowed, bool(view.curve)) == (allowed, keeps_curve)


TRACEBACK = ["Traceback (most recent call last):", '  File "t.py", line 3, in <module>']


@pytest.mark.parametrize(
    ("stdout", "stderr", "has_diverged"),
    [
        (["Loss is nan, stopping training", "{'loss_ce': 1}"], ["UserWarning: old"], True),
        (["Loss is inf, stopping"], [*TRACEBACK, "errors.ChildFailedError:", "t.py FAILED"], True),
        ([], [*TRACEBACK, "ValueError: Expected loc to be real, but found:", "tensor([[nan, nan]])"], True),
        ([], [*TRACEBACK, "    assert not torch.isnan(loss)", "AssertionError"], True),
        ([], [*TRACEBACK, "FloatingPointError: non-finite gradient"], True),
        (["reward nan"], [*TRACEBACK, "    x = float('nan') + y", "TypeError: unsupported operand"], False),
        ([], [*TRACEBACK, "AttributeError: module 'numpy' has no attribute 'NaN'"], False),
        (["cannot read /home/nan/nanogpt/finance.bin"], [], False),
    ],
)
def test_a_failure_is_a_divergence_only_if_its_last_words_say_so(stdout, stderr, has_diverged):
    assert bool(words_about_nan(stdout, stderr)) == has_diverged
