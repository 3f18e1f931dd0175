import math

import pytest

from tuner.metrics.records import continue_rows, curve_of, divergence, goal_by_name, missing_metric, read_rows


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


def test_the_latest_attempt_wins_a_repeated_epoch():
    earlier = [{"epoch": epoch, "v": 0} for epoch in (1, 2, 3)]
    assert curve_of(continue_rows(earlier, [{"epoch": 2, "v": 7}]), "v") == [(1, 0), (2, 7)]
    assert continue_rows(earlier, []) == earlier


def test_only_the_metric_and_losses_mean_divergence():
    assert divergence([{"epoch": 1, "v": 1, "grad_norm": math.inf, "best_loss": math.inf}], "v") is None
    assert divergence([{"epoch": 2, "v": math.inf}], "v") == "v is inf at epoch 2"
    assert divergence([{"epoch": 3, "train_loss": "NaN"}], "v") == "train_loss is nan at epoch 3"


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        (
            "min",
            "loss val/loss valLoss logloss loss_iou perplexity val_ppl top1_error top5err WER val_mae RMSE",
        ),
        ("min", "seconds_per_epoch cross_entropy neg_log_likelihood brier_score false_negative_error"),
        ("max", "val_top1 acc1 mAP mIoU macro_f1 r2 gloss_accuracy reward_per_cost acc_at_best_loss"),
        ("min", "error_top1 meanerr lossval valperplexity"),
        ("max", "mae_top1 ce_acc low_latency_accuracy error_detection_f1"),
        ("max", "neg_loss -loss neg_mean_squared_error negativeLoss"),
        (None, "fitness power tower_height terrain lossless images_per_second neg_fitness"),
    ],
)
def test_a_metrics_name_tells_its_goal_by_whole_words(goal, names):
    assert {name: goal_by_name(name) for name in names.split()} == dict.fromkeys(names.split(), goal)


def test_the_message_for_a_missing_metric_names_what_was_reported():
    assert "only loss, val_top_1" in missing_metric("val_top1", ["epoch", "val_top_1", "loss"])
    assert "$TUNE_METRICS" in missing_metric("val_top1", ["epoch"])
