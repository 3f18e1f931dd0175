"""Runs of equal failures, late in a sweep's life."""

import pytest

from tests.store.test_claims import claim, complete, submit, worker
from tuner.common.state import Cause, Outcome
from tuner.metrics.records import summarise
from tuner.store.records import Ending, Usage
from tuner.worker.halting import reason_to_halt


def fail(claimed, detail):
    claimed.attempt.end(
        Ending(Outcome.FAILED, Cause.PROGRAM, detail=detail), Usage(), summarise([], "val_top1", 0)
    )


def failures_until_halt(tmp_path, error_of):
    claimer, failures = worker(submit(tmp_path / "out", 80)), 0
    while not reason_to_halt(claimer.live) and (claimed := claim(claimer)):
        error = error_of(claimed.spec.params["x"])
        failures += bool(error)
        fail(claimed, error) if error else complete(claimed)
        claimer.tell(claimed.spec.id)
    return failures if reason_to_halt(claimer.live) else None


@pytest.mark.parametrize(
    ("error_of", "failures"),
    [
        (lambda x: x > 9 and "ImportError: libcudnn.so.9: cannot open shared object file", 5),
        (lambda x: x > 9 and f"ConnectionError: the licence server refused request {x}", 12),
        (lambda x: x % 4 and "ValueError: the widths do not divide", None),
        (lambda x: x > 9 and ("KeyError: 'a'", "TypeError: no")[x % 2], None),
    ],
)
def test_only_an_unbroken_run_of_equal_failures_halts(tmp_path, error_of, failures):
    assert failures_until_halt(tmp_path, error_of) == failures


def test_quick_failures_between_slow_successes_are_no_run(tmp_path):
    claimer = worker(submit(tmp_path / "out", 60))
    complete(claim(claimer))
    for number in range(40):
        claimed = claim(claimer)
        if number % 2:
            fail(claimed, "ValueError: the widths do not divide")
        else:
            claimed.hand_over()
            claimed.attempt.metrics_file.write_text('{"epoch": 1, "val_top1": 1}\n')
        claimer.tell(claimed.spec.id)
    assert len(claimer.live.settled) >= 20 and not reason_to_halt(claimer.live)
