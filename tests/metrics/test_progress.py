"""However a program counts, and wherever it goes back to, each point counts once."""

import math

import pytest

from tuner.metrics.axis import PLAIN, Axis, Counting
from tuner.metrics.progress import Points, restart_mark
from tuner.metrics.records import MOST_POINTS, NOT_JUDGED, curve_of, number_in


def points_of(*records, key="epoch", end=None, **axis):
    points = Points(Axis("v", key, end, **axis))
    for record in records:
        points.add(record)
        len(points)  # as a worker looks after each
    return points


def at(*epochs, **more):
    return [{"epoch": epoch, "v": 10 * epoch} | more for epoch in epochs]


@pytest.mark.parametrize(
    ("reported", "end", "shown"),
    [
        ((1, 2, 3), 3, [1, 2, 3]),
        ((0, 1, 2), 3, [1, 2, 3]),
        ((0, 1, 2), None, [1, 2, 3]),
        ((0, 1, 2, 3), 3, [0, 1, 2, 3]),  # measured once before training
        ((0.25, 0.5, 0.75, 1), 1, [0.25, 0.5, 0.75, 1]),
        ((0, 0.5, 1), 2, [0, 0.5, 1]),
        ((5, 10), 10, [5, 10]),
    ],
)
def test_progress_is_the_epochs_done(reported, end, shown):
    points = points_of(*at(*reported), end=end)
    assert points.curve() == [(done, 10 * epoch) for done, epoch in zip(shown, reported, strict=True) if done]
    assert [row["epoch"] for row in points.rows()] == shown
    assert repr(points.progress) == repr(shown[-1])


def test_steps_are_progress_and_the_programs_epoch_is_kept():
    points = points_of(
        *({"step": step, "epoch": 7, "v": step} for step in (0, 100, 200)), key="step", end=300
    )
    assert points.curve() == [(100, 100), (200, 200)]
    assert points.rows()[1] == {"step": 100, "epoch": 100, "reported_epoch": 7, "v": 100}


def test_the_points_of_one_epoch_are_spread_over_it():
    records = [{"epoch": step // 4, "step": step, "v": step} for step in range(6)]
    assert points_of(*records).curve() == [((step + 1) / 4, step) for step in range(6)]


def script(text):
    """`2:7` is the value 7 with the label 2; `2:` a heading; `7` a value alone; `|` a restart."""
    for word in text.split():
        label, _, value = word.rpartition(":")
        record = {"epoch": label, "v": value}
        yield restart_mark() if word == "|" else {key: float(each) for key, each in record.items() if each}


@pytest.mark.parametrize(
    ("text", "values", "counting"),
    [
        ("1:1 2:2 3:3", [1, 2, 3], PLAIN),
        ("0:1 1:2 2:3", [1, 2, 3], Counting(0, False, False)),
        # A validation before training
        ("0:99 1:1 2:2 3:3", [1, 2, 3], PLAIN),
        ("-1:99 0:1 1:2 2:3", [1, 2, 3], Counting(0, False, False)),
        ("0:99 0:1 1:2 2:3", [1, 2, 3], Counting(0, True, False)),
        ("1:99 1:1 1:2 2:3 2:4 3:5 3:6", [1, 2, 3, 4, 5, 6], Counting(1, True, False)),
        ("99 0: 1 1: 2 2: 3", [1, 2, 3], Counting(0, True, False)),
        ("99 1 2 3", [1, 2, 3], Counting(1, True, False)),
        # Values that repeat, labels below their values, a final test, and a second fit()
        ("1:1 1:1 2:1 2:2 3:2 3:2", [1, 1, 1, 2, 2, 2], PLAIN),
        ("1 1: 2 2: 3 3:", [1, 2, 3], Counting(1, False, True)),
        ("1:1 2:2 3:3 99", [1, 2, 3], PLAIN),
        ("1:1 2:2 3:3 2:99", [1, 2, 3], PLAIN),
        ("99 1 2 3 99", [1, 2, 3], Counting(1, True, False)),
    ],
)
def test_a_whole_run_shows_how_the_program_counts(text, values, counting):
    points = points_of(*script(text), end=3)
    points.complete()
    assert points.curve() == [(3 * n / len(values), value) for n, value in enumerate(values, 1)]
    assert points.counting == counting and curve_of(points.rows(), "v") == points.curve()
    assert [row["v"] for row in points.rows() if NOT_JUDGED in row] == [99] * text.count("99")


@pytest.mark.parametrize(
    ("text", "counting"),
    [
        ("0:99 0:1 | 1:99 1:2 | 2:99 2:3", Counting(0, True, False)),
        ("0:99 0:1 | 1:2 | 2:3", Counting(0, True, False)),
        ("0:99 0:1 1:2 | 0:99 1:2 2:3 | 3:99", Counting(0, True, False)),
        ("99 1: 1 2: 7 | 99 2: 2 3: 3", Counting(1, True, False)),
        ("99 1 | 99 2 3", Counting(1, True, False)),
        ("0:99 1:1 | 0:99 2:2 3:3", Counting()),
        ("0:99 | 0:99 1:1 | 1:1 2:2 3:3", Counting()),
    ],
)
def test_a_continued_run_has_the_curve_of_a_whole_one(text, counting):
    records = list(script(text))
    for count in range(len(records) if counting.is_known else 0):
        assert 99 not in dict(points_of(*records[:count], end=3, counting=counting).curve()).values()
    points = points_of(*records, end=3, counting=counting)
    points.complete()
    assert points.curve() == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("text", ["1:1", "0:1 1:2 2:3", "1:1 1:2 2:3", "1 2 3", "1 1: 2 2:"])
def test_what_could_be_read_in_two_ways_is_not_known(text):
    assert not points_of(*script(text), end=3).counting.is_known


@pytest.mark.parametrize("text", ["0:1 | 1:2 2:3 3:4", "0:1 1:2 | 2:3 3:4 4:5"])
def test_a_whole_length_trained_again_does_not_make_the_first_epoch_a_validation(text):
    points = points_of(*script(text), end=3)
    assert points.counting.counts_from is None
    points.complete()
    assert points.curve()[:3] == [(1, 1), (2, 2), (3, 3)] and points.has_overrun


def test_a_first_epoch_is_not_over_before_it_has_the_usual_number_of_values():
    assert points_of(*script("1:7"), counting=Counting(1, False, False, per_epoch=2)).curve() == [(0.5, 7)]


def test_the_values_of_a_second_fit_follow_on():
    points = points_of(*script("1:1 2:2 1:3 2:4"))
    assert points.curve() == [(1, 1), (2, 2), (3, 3), (4, 4)] and "anew after 2" in points.remark()


def test_an_epochs_lines_are_joined_where_the_last_counts():
    points = points_of({"epoch": 1, "loss": 3}, {"v": 1}, {"epoch": 1, "v": 2}, last_counts=True)
    assert points.rows() == [{"epoch": 1, "loss": 3, "v": 2}]


def test_without_progress_only_lines_with_the_metric_count():
    points = points_of({"loss": 9}, {"v": 5}, {"loss": 8}, {"v": 6})
    assert points.rows() == [{"epoch": 1, "loss": 9, "v": 5}, {"epoch": 2, "loss": 8, "v": 6}]


def test_a_validation_before_the_first_heading_is_no_epoch():
    assert points_of({"v": 99}, {"epoch": 0}, {"v": 1}, {"epoch": 1}, {"v": 2}).curve() == [(1, 1), (2, 2)]


def test_going_back_replaces_that_point_and_all_later_ones():
    points = points_of(*at(1, 2, 3, 4), restart_mark(), {"epoch": 1, "lr": 1}, {"epoch": 3, "v": 7})
    assert points.curve() == [(1, 10), (2, 20), (3, 7)] and not points.went_back_to_start


@pytest.mark.parametrize(("saved", "values"), [(None, [1, 2, 3, 9]), (2, [1, 2, 9]), (0, [9])])
def test_counted_points_go_on_from_what_the_checkpoint_covers(saved, values):
    points = points_of({"v": 1}, {"v": 2}, {"v": 3}, restart_mark(saved), {"v": 9})
    assert points.curve() == list(enumerate(values, 1))


def test_counted_points_go_back_by_their_steps():
    records = [{"step": step, "v": step} for step in (50, 100, 150)]
    assert points_of(*records, restart_mark(3), *records[1:]).curve() == [(1, 50), (2, 100), (3, 150)]


@pytest.mark.parametrize(
    ("records", "key", "end", "is_sure"),
    [
        (at(1, 2, 3), "epoch", 3, True),
        (at(1.5, 2), "epoch", 2, True),
        ([{"step": 100, "v": 1}], "step", 100, True),
        (at(1.5, 1.75), "epoch", 2, False),
        (at(0, 1, 2), "epoch", 3, False),
        (at(1, 2, 3, step=5), "epoch", 3, False),
        (at(1, 1, 2), "epoch", 2, False),
        (at(1), "epoch", 1, False),
        ([*at(1, 2), {"epoch": 3, "loss": 1}], "epoch", 3, False),
        ([{"v": 1}, {"v": 2}], "epoch", 2, False),
    ],
)
def test_only_plain_evidence_shows_the_end(records, key, end, is_sure):
    assert points_of(*records, key=key, end=end).is_surely_at_end == is_sure


@pytest.mark.parametrize(
    "written",
    [
        0.8,
        "0.8",
        [0.8],
        [[0.8]],
        "[0.8]",
        "tensor(0.8000, device='cuda:0')",
        "np.float32(0.8)",
        "0.8%",
        "0.8.",
    ],
)
def test_a_number_as_libraries_print_it(written):
    assert number_in({"v": written}, "v") == 0.8


@pytest.mark.parametrize("written", [[0.8, 0.9], "tensor([0.8, 0.9])", "0,8,9", "high", True, "1,234"])
def test_what_is_not_one_number_is_kept_for_the_message(written):
    points = points_of({"v": written})
    assert not points.curve() and points.unreadable == written


@pytest.mark.parametrize(("written", "number"), [("1,000", 1000), ("-12,345,678.5", -12345678.5)])
def test_thousands_may_be_set_apart(written, number):
    assert number_in({"v": written}, "v") == number


def test_batches_under_the_same_step_do_not_hide_that_epochs_count_from_zero():
    records = [row for n in range(3) for row in ({"step": 50 * n, "loss": 1}, {"step": n, "v": n})]
    assert points_of(*records, key="step", end=3).curve() == [(1, 0), (2, 1), (3, 2)]


def test_nested_keys_are_joined():
    points = Points(Axis("evaluation/reward"))
    points.add({"evaluation": {"reward": 2}})
    assert points.curve() == [(1, 2)]


@pytest.mark.parametrize(
    ("records", "where"),
    [
        (at(1, 2, min_val_loss=math.inf, best_loss=math.nan, grad_norm=math.inf), None),
        ([{"epoch": 1, "v": math.inf}, *at(2)], None),
        (at(1, per_class={"rare_loss": math.nan}), None),
        ([{"loss": 1}, {"loss": math.inf}, {"loss": 1}, *at(1)], None),
        ([*at(1, 2, 3, 4, v=math.nan), *at(5)], None),
        ([*at(1), *at(2, 3, v=math.nan), *at(4)], None),
        ([*at(1, loss=1), *at(2, 3, 4, loss=1, aux_loss=math.nan)], None),
        ([*at(1, loss=1), *at(2, loss=math.nan)], None),
        ([*({"v": 1, "loss": math.nan} for _ in range(30)), {"v": 1, "loss": 1}], None),
        ([*at(1), *at(2, 3, 4, v=math.inf), *at(5)], "v is inf at epoch 2"),
        ([*at(1), *at(2, v=math.inf)], "v is inf at epoch 2"),
        (at(1, 2, v=math.nan), "v is nan at epoch 1"),
        (at(1, train={"loss": math.nan}), "train/loss is nan at epoch 1"),
        ([*at(0, 1, 2, loss=math.nan), *at(3, loss=1)], "loss is nan at epoch 1"),
        ([{"epoch": 4, "loss": math.nan}] * 20 + at(4, loss=1), "loss is nan at epoch 4"),
    ],
)
def test_only_a_real_divergence_is_one(records, where):
    assert points_of(*records).where_diverged(has_ended=True) == where


def test_a_long_curve_is_thinned_but_keeps_its_best_worst_and_last():
    values = [math.sin(step) + (step == 777) * 5 - (step == 4321) * 5 for step in range(1, 10_001)]
    curve = points_of(*({"step": n, "v": v} for n, v in enumerate(values, 1)), key="step").curve()
    assert len(curve) <= MOST_POINTS and curve == sorted(curve)
    assert {(777, max(values)), (4321, min(values)), (10_000, values[-1])} <= set(curve)
