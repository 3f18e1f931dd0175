"""The numbers in what scripts print, read back by the patterns that are drafted for them."""

import re

import pytest

from tuner.metrics.discovery.choice import candidates, listing
from tuner.metrics.discovery.printed import series_in
from tuner.metrics.records import number_in
from tuner.metrics.sources.printed import Printed, last_drawn
from tuner.rehearsal.drafting.metric import by_name, meant

# N is the epoch, V the value that is wanted, and W another.
STYLES = [
    ("Train Epoch: N [0/600 (0%)]\tLoss: W\nTest set: Average loss: W, Accuracy: V/500 (77%)", "accuracy"),
    ("Epoch: [N][1/9]\tAcc@1 W (W)\nTest: [1/5]\tAcc@1 W (W)\n *   Acc@1 V Acc@5 W", "acc1"),
    ("step N: train loss W, val loss V", None),
    ("epoch=N loss=W val_loss=V best_val_loss=W", "VAL_LOSS"),
    ("{'eval_loss': 'V', 'eval_runtime': 'W', 'epoch': 'N'}", None),
    ("Epoch N/9\n9/9 [==============] - 1s 9ms/step - loss: W - val_loss: V", None),
    ("Epoch N: 100%|██| 9/9 [00:01<00:00, 9.1it/s, v_num=0, val_loss=V, train_loss=W]", None),
    ("| epoch | train_loss | val_loss |\n| N | W | V |", None),
    ("2031-02-03 10:11:12,345 INFO Epoch N | Valid Loss: V | Time: W", None),
    ("Epoch N\nVal: [1/2] loss W\nVal: [2/2] loss W\nValidation loss: V", None),
    ("Epoch N/9\ntrain Loss: W Acc: W\nval Loss: W Acc: V", "acc"),
    ("Epoch N\nTest: Acc@1 W\nTest (EMA): Acc@1 V", "test_acc1#1"),
    ("Epoch: [N] [0/9] acc1: W (W)\nTest: [0/7] acc1: W (W)\nTest:  Acc@1 V Acc@5 W", "acc1"),
    ("Epoch: N\n [==>] Acc: W% (9/500) 9/9\n [==>] Acc: V% (9/100) 2/2", "acc#1"),
    ("Epoch: N, Loss: W, Train: W%, Valid: V% Test: W%", None),
    ("Epoch: N | Train Loss: W Vali Loss: V\nValidation loss decreased (W --> W).", None),
]
VALUES = [0.71, -0.5, 9e-05]


def lines_of(style):
    def filled(epoch, value):
        return re.sub(r"\b[NVW]\b", lambda m: str({"N": epoch, "V": value, "W": epoch + 0.25}[m[0]]), style)

    return [line for pair in enumerate(VALUES, 1) for line in filled(*pair).splitlines()]


@pytest.mark.parametrize(("style", "wanted"), STYLES)
def test_the_drafted_pattern_reads_the_number_that_is_meant(style, wanted):
    lines = lines_of(style)
    [series] = candidates(series_in(lines), wanted)
    patterns = series.setting("score", None)["regex"]
    rows = Printed([patterns], "epoch").feed("\n".join([*lines, ""]).encode())
    assert [number_in(row, "score") for row in rows] == series.values == VALUES
    assert [counter.values[-1] for counter in series.counters.values()] == [3]


def test_bars_that_differ_only_in_the_count_that_backspaces_put_into_them_are_told_apart():
    def bar(batches, acc):
        states = (
            f" [{'=' * 65}]  Step: 21ms | Tot: 1s831ms | Loss | Acc: {acc + done}% (9/{100 * done})"
            f"{chr(8) * 50} {done}/{batches} "
            for done in range(1, batches + 1)
        )
        return "\r".join(states)

    text = "".join(f"Epoch: {epoch}\n{bar(5, 90 + epoch)}\n{bar(2, 70 + epoch)}\n" for epoch in range(3))
    text += "Epoch: 3\n" + bar(5, 93).partition("\r")[0]  # where the rehearsal stopped it
    numbers = series_in([last_drawn(line) for line in text.encode().split(b"\n")])
    assert [line.split("Acc: ")[1] for line in listing(numbers) if "Acc: " in line] == [
        "74% ... (9/200) 2/2`",
        "97% ... (9/500) 5/5`",
    ]
    [series] = candidates(numbers, "acc#1")
    reader = Printed([series.setting("acc", None)["regex"]], "epoch")
    rows = [row for byte in text.encode() for row in reader.feed(bytes([byte]))]
    assert [row["acc"] for row in rows] == [72, 73, 74]  # not the training's, as it passes 200 images


def test_two_validation_numbers_are_not_chosen_between():
    numbers = series_in(lines_of(STYLES[0][0]))
    assert [series.name for series in candidates(numbers, None)] == ["test_average_loss", "test_accuracy"]


def test_a_trainings_number_is_not_taken_for_the_validations():
    numbers = series_in(lines_of("Epoch N Acc: W\nTest Acc: V"))
    assert [series.name for series in candidates(numbers, "acc")] == ["acc", "test_acc"]
    [series] = candidates(series_in(lines_of("Epoch N\nloss: W\nValidating\nloss: V")), None)
    assert (series.values, series.place) == (VALUES, "")  # no pattern can read it, and tune says so


def test_before_the_first_validation_the_trainings_number_does_not_stand_in():
    lines = [f"Epoch: [0][{batch}/99]\tAcc@1 {batch}.5 (1.{batch})" for batch in range(9)]
    assert meant(series_in(lines), "acc1", is_over=False) == []
    later = [*lines, "Test: [1/9]\tAcc@1 5.5 (5.5)", " *   Acc@1 7.5 Acc@5 9.5", ""]
    pattern = by_name("acc@1", lines).setting("acc1", None)["regex"]
    assert Printed([pattern], "epoch").feed("\n".join(later).encode()) == [{"acc1": 7.5}]


def test_single_batches_of_a_validation_are_shown_and_never_ranked_by():
    numbers = series_in(lines_of("Epoch N\nTest: [1/2] loss W\nTest: [2/2] loss V"))
    assert candidates(numbers, "loss") == [] and "of one batch" in listing(numbers)[0]
