import pytest

from tuner.metrics.files import read_rows
from tuner.metrics.goal import goal_by_name
from tuner.metrics.records import curve_of, missing_metric


def read(tmp_path, text, **options):
    (tmp_path / "m").write_bytes(text.encode())
    rows, damaged = read_rows(tmp_path / "m", **options)
    return curve_of(rows, "v"), damaged


@pytest.mark.parametrize(
    ("second", "epochs", "damaged"),
    [
        ('{"epoch": 2, "v": 2}\n', [1, 2, 4], 0),
        ('\n  \r\n{"epoch": 2.0, "v": "2"}\r\n', [1, 2, 4], 0),
        ('{"epoch": 2, "v"\n', [1, 4], 1),
        ('{"epoch": 2, "v": 2}{"epoch": 3, "v": 3}\n', [1, 2, 3, 4], 1),
        ('{"epoch": 2, "more": {"v": 9}, "v{"epoch": 3, "v": 3}\n', [1, 3, 4], 1),
        ('\0\0\0{"epoch": 3, "v": 3}\n', [1, 3, 4], 1),
        ("[2]\n", [1, 4], 1),
        ('{"epoch": 2, "loss": 1}\n{"v": 2}\n', [1, 2, 4], 0),
    ],
)
def test_damage_is_counted_and_everything_else_is_kept(tmp_path, second, epochs, damaged):
    text = '\ufeff{"epoch": 1, "v": 1}\n' + second + '{"epoch": 4, "v": 4}\n'
    assert read(tmp_path, text) == ([(epoch, epoch) for epoch in epochs], damaged)


def test_half_a_last_line_is_damage_only_once_the_writer_has_gone(tmp_path):
    text = '{"epoch": 1, "v": 1}\n{"epo'
    assert read(tmp_path, text, still_written=True) == ([(1, 1)], 0)
    assert read(tmp_path, text) == ([(1, 1)], 1)


def test_records_without_epochs_are_counted(tmp_path):
    assert read(tmp_path, '{"v": 5}\n{"v": 6}\n') == ([(1, 5), (2, 6)], 0)


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("min", "loss val/loss valLoss eval_loss loss/val perplexity val_ppl WER val_mae RMSE parameters"),
        ("max", "val_top1 test_acc1 mAP mIoU eval_f1 accuracy validation/accuracy"),
        (None, "elbo_validation kid_score top1_miss_rate l2 neg_loss -loss acc_drop loss_iou score val_"),
    ],
)
def test_only_a_whole_name_on_the_list_tells_its_goal(goal, names):
    assert {name: goal_by_name(name) for name in names.split()} == dict.fromkeys(names.split(), goal)


def test_the_message_for_a_missing_metric_names_what_was_reported():
    assert "only loss, val_top_1" in missing_metric("val_top1", ["epoch", "val_top_1", "loss"])
    assert "$TUNE_METRICS" in missing_metric("val_top1", ["epoch"])
