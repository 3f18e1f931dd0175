"""What one trial knows of the counting becomes the sweep's, so it must not guess before it has reported."""

import pytest

from tuner.metrics.axis import Axis, Counting
from tuner.metrics.progress import Points


@pytest.mark.parametrize("validates_first", [False, True])
def test_a_trial_that_has_reported_no_epoch_yet_does_not_settle_where_epochs_begin(validates_first):
    points = Points(Axis("loss", end=3, counting=Counting(None, validates_first, False)))
    assert points.counting.counts_from is None
    if validates_first:
        points.add({"loss": 9})
        assert points.counting.counts_from is None
    for epoch in range(3):
        points.add({"epoch": epoch, "loss": 3 - epoch})
    points.complete()
    assert (points.counting.counts_from, list(points.curve())) == (0, [(1, 3), (2, 2), (3, 1)])
