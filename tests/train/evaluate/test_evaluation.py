import csv
import json
import shutil

import pytest
import torch
from PIL import Image

from tests.support.images import encoded, write
from tests.support.trainer import PLAIN, Running, contract, evaluate, load, rows, train, write_photos
from tuner.train.data.loader import Loader
from tuner.train.data.sources import open_dataset
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.loop.validation import validate
from tuner.train.models.small import SmallNet

SCORES = ("val_loss", "val_top1", "val_top5", "val_count")


def scores(row):
    return pytest.approx([row[key] for key in SCORES], rel=1e-5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    train(out, epoch=3, max_steps=3)
    return out


def test_scores_equal_a_count_by_hand(trained):
    model = SmallNet(10).eval()
    model.load_state_dict(load(trained)["model"])
    ((images, labels),) = Loader(open_dataset("digits"), size=8, batch_size=1000).val_batches()
    logits = model(images).detach()
    ranks = (logits > logits.gather(1, labels[:, None])).sum(1)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    expected = [loss, (ranks < 1).sum().item() / 3.62, (ranks < 5).sum().item() / 3.62, 362]
    assert expected == scores(rows(trained)[-1]) and expected[1] < expected[2] < 100


@pytest.mark.parametrize(("images", "ranks"), [(7, 2), (7, 3), (1, 2)])
def test_each_image_counts_once_on_any_number_of_ranks(images, ranks, tmp_path):
    data = write_photos(tmp_path / "photos", val=images)
    train(tmp_path, ranks=ranks, data=data, batch_size=6, epoch=1)
    (alone,) = evaluate("--load", tmp_path / "checkpoints/last.pt")
    (shared,) = evaluate("--load", tmp_path / "checkpoints/last.pt", ranks=ranks, cwd=tmp_path)
    assert alone["val_count"] == images
    assert [alone[key] for key in SCORES] == scores(rows(tmp_path)[0]) == scores(shared).expected


def test_broken_images_are_named_and_counted_on_two_ranks(tmp_path):
    data = write_photos(tmp_path / "photos")
    (data / "train/red/2.jpg").write_bytes(b"")
    (data / "val/red/5.jpg").write_bytes(b"no image")
    result = train(tmp_path / "out", ranks=2, data=data, batch_size=8)
    assert (result.stderr.count("train/red/2.jpg"), result.stderr.count("val/red/5.jpg")) == (1, 1)
    assert [(row["val_count"], row["broken_images"]) for row in rows(tmp_path / "out")] == [(6, 2)] * 2


@pytest.mark.parametrize(
    "wrap", [dict, lambda state: {"state_dict": {f"module.{k}": v for k, v in state.items()}}]
)
def test_a_plain_state_dict_with_or_without_a_prefix(wrap, trained, tmp_path):
    torch.save(wrap(load(trained)["model"]), tmp_path / "weights.pth")
    (row,) = evaluate("--load", tmp_path / "weights.pth", "--model", "smallnet", "--data", "digits")
    assert [row[key] for key in SCORES] == scores(rows(trained)[-1])


def test_files_that_cannot_be_evaluated_say_why(trained, tmp_path):
    torch.save(load(trained)["model"], tmp_path / "plain.pt")
    torch.save(SmallNet(10), tmp_path / "pickled.pt")
    torch.save(SmallNet(1000).state_dict(), tmp_path / "wide.pt")
    (tmp_path / "text.pt").write_text("<html>404</html>")
    (tmp_path / "cut.txt").write_bytes("zero".encode("utf-16")[:-1])
    known = ["--data", "digits", "--model", "smallnet"]
    for name, arguments, message in [
        ("plain.pt", [], "add --model"),
        ("plain.pt", [*known, "--model", "resnet8"], "does not fit the model"),
        ("plain.pt", [*known, "--classes", tmp_path / "cut.txt"], "save it as UTF-8"),
        ("pickled.pt", known, "could run code"),
        ("wide.pt", known, "tells 1000 classes apart"),
        ("text.pt", known, "is no checkpoint"),
        ("absent.pt", known, "No such file"),
    ]:
        assert message in evaluate("--load", tmp_path / name, *arguments, code=2).stderr


def test_data_with_only_some_of_the_classes_is_matched_by_name(tmp_path):
    data = write_photos(tmp_path / "photos", train=24)
    train(tmp_path, data=data, batch_size=8, epoch=6, lr_value=0.02)
    (data / "val/blue").rename(tmp_path / "set-aside")
    (ours,) = evaluate("--load", tmp_path / "checkpoints/last.pt", "--data", data / "val")
    torch.save(load(tmp_path)["model"], tmp_path / "plain.pt")
    (tmp_path / "classes.txt").write_text("blue\r\ngreen\r\nred\r\n\r\n", encoding="utf-8-sig")
    (plain,) = evaluate(
        *("--load", tmp_path / "plain.pt", "--model", "smallnet", "--data", data / "val"),
        *("--classes", tmp_path / "classes.txt", "--predictions", tmp_path / "said.csv"),
        ranks=2,
        cwd=tmp_path,
    )
    assert (ours["val_top1"], ours["val_count"]) == (plain["val_top1"], plain["val_count"]) == (100, 4)
    said = list(csv.DictReader((tmp_path / "said.csv").read_text().splitlines()))
    assert [row["predicted"] for row in said] == [row["image"].split("/")[-2] for row in said] != []


def test_outside_weights_on_numbered_folders_are_scored_in_both_orders(tmp_path):
    for number in range(12):
        write(tmp_path / f"data/{number}/0.png", encoded(Image.new("RGB", (8, 8), (number, 0, 0)), "PNG"))
    model = SmallNet(12)
    model.fc.weight.data.zero_()
    model.fc.bias.data = torch.eye(12)[11]
    torch.save(model.state_dict(), tmp_path / "w.pt")
    for number in range(3):  # it always answers 11, which is right for 4 of the 15
        shutil.copy(tmp_path / "data/11/0.png", tmp_path / f"data/11/{number + 1}.png")
    arguments = ["--load", tmp_path / "w.pt", "--model", "smallnet", "--data", tmp_path / "data"]
    result = Running("eval", [*arguments, "--device", "cpu"]).wait()
    assert "top1 6.67%" in result.stdout and "top-1 is 26.67%; add --classes numeric" in result.stderr
    assert evaluate(*arguments, "--classes", "numeric")[0]["val_top1"] == pytest.approx(400 / 15)


def test_images_held_out_of_training_are_the_ones_evaluated_later(tmp_path):
    result = train(tmp_path, data=write_photos(tmp_path / "photos") / "train", batch_size=4)
    (row,) = evaluate("--load", tmp_path / "checkpoints/last.pt")
    assert "held out" in result.stdout and [row[key] for key in SCORES] == scores(rows(tmp_path)[-1])


def test_a_follower_gives_what_validation_would_have_given(trained, tmp_path):
    out = tmp_path / "not there yet"
    follower = Running("eval", ["--follow", out, "--json", "--device", "cpu"])
    train(out, epoch=3, max_steps=3, validation="none")
    followed = json.loads(follower.wait().stdout)
    assert followed == rows(out, "eval.jsonl") and "val_top1" not in rows(out)[0]
    for ours, expected in zip(followed, rows(trained), strict=True):
        assert [ours[key] for key in SCORES] == scores(expected)
    assert (out / "log.txt").read_text().count("nan") == 0 and not list((out / "unvalidated").iterdir())
    assert evaluate("--follow", out) == []


def test_a_followers_best_survives_its_restart_in_a_trials_folder(tmp_path):
    schedule = {"validation": "none", "step_type": "specified", "rates": [0.05, 0.05, 20]}
    for epochs in (2, 3):
        env = contract(tmp_path / "attempt-1", epoch=epochs, **schedule)
        Running("train", [], env=env | {"TUNE_OUTPUT_DIR": tmp_path / "output"}).wait()
        evaluate("--follow", tmp_path)
    first, second, third = (row["val_top1"] for row in rows(tmp_path / "output", "eval.jsonl"))
    assert third < second > first
    assert torch.load(tmp_path / "output/best.pt", weights_only=True)["epoch"] == 2


def test_a_follower_ends_with_a_diverged_run_or_its_patience(tmp_path):
    train(tmp_path, model=PLAIN, validation="none", epoch=5, env={"SCRIPT": "0:8:nan"})
    assert [row["epoch"] for row in evaluate("--follow", tmp_path)] == [1]
    assert evaluate("--follow", tmp_path / "elsewhere", "--patience", 0) == []


def test_validation_survives_an_fp16_overflow_and_a_full_gpu(tmp_path):
    model, room = torch.nn.Linear(2, 2, bias=False), []
    model.weight.data = 1000 * torch.eye(2)

    def need_room(*_):
        if not room:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(need_room)
    batches = ((1000 * torch.eye(2), torch.arange(2)) for _ in range(2))
    group = ProcessGroup(RankInfo(), "cpu", tmp_path)
    row = validate(model, batches, group, "fp16", free_memory=lambda: room.append(True))
    assert (row["val_loss"], row["val_top1"], row["val_count"], len(room)) == (0, 100, 4, 1)
