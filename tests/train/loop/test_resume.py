"""Stops, signals, kills and checkpoints."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.support import trainer
from tests.support.trainer import NOISY, Running, assert_same_weights, contract, evaluate, load, rows, train
from tuner.train.data.packing import pack
from tuner.train.data.sources import open_dataset
from tuner.train.models.small import SmallNet
from tuner.train.weights import export_weights

FIXTURE = Path(__file__).parents[2] / "fixtures" / "checkpoint-1"
EVERYTHING = {"model": NOISY, "step_type": "cos", "warmup_epochs": 0.5, "ema": 0.9, "mixup": 0.2, "cutmix": 1}
EVERYTHING |= {"crop": "pad", "color_jitter": 0.2, "accumulate": 2, "epoch": 3}


@pytest.mark.parametrize(
    "way",
    [{}, {"ranks": 2}, {"ranks": 2, "sync": "ps"}, {"optimizer": "adamw", "precision": "fp16"}],
    ids=str,
)
def test_interruptions_in_mid_epoch_change_no_bit(way, tmp_path):
    straight, broken, options = tmp_path / "straight", tmp_path / "broken", EVERYTHING | way
    train(straight, **options)
    train(broken, env={"SCRIPT": f"0:4:touch={broken / 'STOP'}"}, **options)
    assert (load(broken)["epoch"], load(broken)["step"]) == (0, 2)
    last_rank = way.get("ranks", 1) - 1
    train(broken, code=143, env={"SCRIPT": f"{last_rank}:14:SIGTERM"}, **options)
    assert (load(broken)["epoch"], load(broken)["step"]) == (1, 3)
    train(broken, **options)
    assert_same_weights(straight, broken)
    torch.testing.assert_close(
        *(load(out)["workers"][0]["model"] for out in (straight, broken)), rtol=0, atol=0
    )
    assert (straight / "log.txt").read_text() == (broken / "log.txt").read_text()


def test_photographs_resume_exactly_too(tmp_path):
    options = {"model": NOISY, "data": trainer.write_photos(tmp_path / "photos"), "batch_size": 4}
    options |= {"image_size": 32, "start_size": 16, "lighting": 0.1, "color_jitter": 0.4}
    train(tmp_path / "straight", workers=1, **options)
    train(tmp_path / "broken", code=130, env={"SCRIPT": "0:3:SIGINT"}, workers=3, **options)
    train(tmp_path / "broken", workers=2, **options)
    assert_same_weights(tmp_path / "straight", tmp_path / "broken")


def test_a_stop_cuts_a_long_validation_short_and_it_is_done_on_resuming(tmp_path):
    options = {"model": NOISY, "epoch": 1, "batch_size": 8, "ranks": 2}
    train(tmp_path, env={"WHILE_VALIDATING": tmp_path / "STOP"}, **options)
    assert load(tmp_path)["step"] == 6 and not (tmp_path / "metrics.jsonl").exists()
    train(tmp_path, **options)
    assert [row["val_count"] for row in rows(tmp_path)] == [362]
    assert load(tmp_path)["workers"][0]["optimizer"]["updates"] == 6


def test_the_timer_saves_what_sigkill_would_lose(tmp_path):
    train(tmp_path / "straight", model=NOISY)
    train(tmp_path / "killed", model=NOISY, code=-9, checkpoint_seconds=1e-6, env={"SCRIPT": "0:5:SIGKILL"})
    assert load(tmp_path / "killed")["step"] == 4
    train(tmp_path / "killed", model=NOISY)
    assert_same_weights(tmp_path / "straight", tmp_path / "killed")


@pytest.mark.parametrize("fault", ["kill", "full disk", "full disk on two ranks"])
def test_a_failed_save_leaves_the_previous_checkpoint(fault, tmp_path):
    out, ranks = tmp_path / "out", 2 if "two" in fault else 1
    train(out, epoch=1, ranks=ranks)
    before = (out / "checkpoints/last.pt").read_bytes()
    if fault == "kill":
        train(out, code=-9, prepare=trainer.die_while_saving)
    else:
        result = train(out, ranks=ranks, code=1, prepare=trainer.fill_the_disk)
        assert f"File too large: '{out}/checkpoints/" in result.stderr
    assert (out / "checkpoints/last.pt").read_bytes() == before
    train(out, ranks=ranks)
    train(tmp_path / "straight", ranks=ranks)
    assert_same_weights(tmp_path / "straight", out)
    assert sorted(path.name for path in (out / "checkpoints").iterdir()) == ["best.pt", "last.pt"]
    assert (out / "log.txt").read_text() == (tmp_path / "straight/log.txt").read_text()


def test_another_trials_checkpoint_is_refused_by_name_and_nothing_is_lost(tmp_path):
    train(tmp_path, step_type="cos")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for change, message in [
        ({"lr_value": 0.2}, "last.pt belongs to another trial (lr_value is 0.05 there and 0.2 here)"),
        ({"seed": 1, "ranks": 2}, "seed is 0 there and 1 here"),
        ({"epoch": 1}, "epoch is 2 there and 1 here"),
        ({"epoch": 3}, "step_type cos stretches with the epochs"),
    ]:
        assert train(tmp_path, code=2, step_type="cos", **change).stderr.count(message) == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_other_data_a_newer_format_and_a_damaged_file_are_refused(tmp_path):
    out, last = tmp_path / "out", tmp_path / "out/checkpoints/last.pt"
    train(out, epoch=1)
    result = train(out, code=2, data=trainer.write_photos(tmp_path / "photos"))
    assert "was trained on 1,435 images in 10 classes" in result.stderr
    torch.save(load(out) | {"format": 2}, last)
    assert "checkpoint format 2" in train(out, code=2).stderr
    last.write_bytes(last.read_bytes()[:5000])
    assert "last.pt is cut short" in train(out, code=2).stderr


def test_a_longer_run_from_a_shorter_ones_checkpoint_equals_a_straight_one(tmp_path):
    options = {"model": NOISY, "ema": 0.9, "warmup_epochs": 1.5}
    train(tmp_path / "straight", epoch=3, **options)
    train(tmp_path / "extended", epoch=1, **options)
    train(tmp_path / "extended", epoch=3, channels_last=True, checkpoint_seconds=5, **options)
    assert_same_weights(tmp_path / "straight", tmp_path / "extended")


def test_a_finished_run_exits_without_even_opening_its_data(tmp_path):
    options = {"data": trainer.write_photos(tmp_path / "photos"), "batch_size": 4}
    train(tmp_path, **options)
    shutil.rmtree(tmp_path / "photos/train")
    assert "Nothing to do" in train(tmp_path, **options).stdout
    assert len(rows(tmp_path)) == 2


def test_any_copy_of_the_data_continues_a_run_and_other_data_of_its_size_does_not(tmp_path):
    photos, other = (trainer.write_photos(tmp_path / name) for name in ("photos", "other"))
    (other / "train/red/2.jpg").rename(other / "train/blue/2.jpg")
    train(tmp_path / "out", data=photos, epoch=1, batch_size=4)
    for epochs in (1, 2):
        result = train(tmp_path / "out", data=other, epoch=epochs, batch_size=4, code=2)
        assert f"was trained on {photos}, and {other} has other images or labels" in result.stderr
    archive = shutil.make_archive(tmp_path / "archive", "tar", photos)
    pack(open_dataset(photos), tmp_path / "packed", max_side=48)
    copies = [archive, tmp_path / "packed", photos.rename(tmp_path / "moved")]
    for epochs, copy in enumerate(copies, 2):
        train(tmp_path / "out", data=copy, epoch=epochs, batch_size=4)
    assert "Nothing to do" in train(tmp_path / "out", data=archive, epoch=4, batch_size=4).stdout


def test_sigterm_does_not_wait_for_the_compiler(tmp_path):
    env = {"TUNE_CACHE_DIR": tmp_path}
    train(tmp_path, compile="always", code=143, env=env, prepare=trainer.get_sigterm_while_compiling)


def test_last_best_and_the_newest_few_are_kept_and_load_with_weights_only(tmp_path):
    train(tmp_path, epoch=4, keep_checkpoints=2, step_type="specified", rates=[0.05, 0.05, 0.05, 20])
    epochs = {path.name: load(tmp_path, path.name)["epoch"] for path in (tmp_path / "checkpoints").iterdir()}
    best = max(rows(tmp_path), key=lambda row: row["val_top1"])["epoch"]
    assert best < 4 and epochs == {"last.pt": 4, "epoch-0004.pt": 4, "epoch-0003.pt": 3, "best.pt": best}
    export_weights(tmp_path / "checkpoints/best.pt", tmp_path / "plain.pt")
    model = SmallNet(10)
    model.load_state_dict(torch.load(tmp_path / "plain.pt", weights_only=True))
    assert torch.equal(model.fc.weight, load(tmp_path, "best.pt")["model"]["fc.weight"])


def test_an_older_sweeps_checkpoint_keeps_its_order_of_numbered_classes(tmp_path):
    data = trainer.write_photos(tmp_path / "data", classes=("1", "2", "10"))
    options = {"data": data, "image_size": 16, "batch_size": 8, "epoch": 1}
    train(tmp_path / "new", **options)
    train(tmp_path / "old", env={"TUNE_RESULTS_FORMAT": 1}, **options)
    assert load(tmp_path / "new")["classes"] == ["1", "2", "10"]
    old = {key: value for key, value in load(tmp_path / "old").items() if key != "results_format"}
    assert old["classes"] == ["1", "10", "2"]
    torch.save(old, tmp_path / "released.pt")
    [scored] = evaluate("--load", tmp_path / "released.pt")
    assert scored["val_loss"] == pytest.approx(rows(tmp_path / "old")[-1]["val_loss"], rel=1e-4)


def test_a_checkpoint_of_format_1_still_evaluates_and_continues(tmp_path):
    """The fixture was stopped in its second epoch. Never regenerate it: users have files like it."""
    expected = json.loads((FIXTURE / "expected.json").read_text())
    assert evaluate("--load", FIXTURE / "last.pt")[0] == pytest.approx(expected["evaluated"], rel=1e-3)
    env = contract(tmp_path)
    shutil.copy(FIXTURE / "params.json", tmp_path)
    (tmp_path / "checkpoints").mkdir()
    shutil.copy(FIXTURE / "last.pt", tmp_path / "checkpoints")
    Running("train", [], env=env).wait()
    (row,) = rows(tmp_path)
    assert {key: row[key] for key in expected["finished"]} == pytest.approx(expected["finished"], rel=1e-3)
