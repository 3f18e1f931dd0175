"""Scripts of all habits, killed at random, have the curve that they have when they run through."""

import itertools
import random

import pytest

from tuner.metrics.axis import Axis, Counting
from tuner.metrics.progress import Points, restart_mark

EPOCHS = 6
HABITS = [
    dict(zip(("first", "per_epoch", "before", "each_start", "heading", "test"), habits, strict=True))
    for habits in itertools.product(
        (0, 1), (1, 3), (None, "no label", "next label", "zero"), (False, True), (False, True), (False, True)
    )
    if not (habits[2] == "zero" and habits[0] == 0) and (habits[2] or not habits[3])
]


def run(habits, start):
    """Each record, with the number of epochs that are saved once it is written."""

    def report(label, value):
        if label is None:
            return [{"v": value}]
        return [{"epoch": label}, {"v": value}] if habits["heading"] else [{"epoch": label, "v": value}]

    if habits["before"] and (not start or habits["each_start"]):
        label = {"no label": None, "next label": start + habits["first"], "zero": start}[habits["before"]]
        yield from ((record, start) for record in report(label, start))
    for done in range(start, EPOCHS):
        for part in range(1, habits["per_epoch"] + 1):
            value = round(done + part / habits["per_epoch"], 9)
            yield from ((record, done) for record in report(done + habits["first"], value))
    if habits["test"]:
        yield {"v": 99}, EPOCHS - 1


def read(habits, counting, rng=None):
    points, start = Points(Axis("v", end=EPOCHS, counting=counting)), 0
    for _ in range(3 if rng else 0):
        records = list(run(habits, start))
        for record, saved in records[: rng.randrange(len(records))]:
            points.add(record)
            start = saved
            assert not counting.is_known or all(value > 0 for _, value in points.curve())
        start = max(0, start - rng.randrange(2))  # it may go on from an older save
        points.add(restart_mark(None if start else 0))
    for record, _ in run(habits, start):
        points.add(record)
    points.complete()
    return points


@pytest.mark.parametrize("is_settled", [True, False])
def test_each_value_is_at_its_own_progress(is_settled):
    wrong = []
    for habits, seed in itertools.product(HABITS, range(10)):
        whole = read(habits, Counting())
        assert len(whole) == EPOCHS * habits["per_epoch"] and whole.counting.is_known, habits
        assert all(progress == value for progress, value in whole.curve()), habits
        killed = read(habits, whole.counting if is_settled else Counting(), random.Random(seed))
        if killed.curve() != whole.curve() or killed.counting.filled(whole.counting) != whole.counting:
            wrong.append((habits, seed, killed.counting, killed.curve()))
    assert not wrong, f"{len(wrong)} are wrong, such as {wrong[0]}"
