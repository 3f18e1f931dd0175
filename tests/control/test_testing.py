"""`tune test`, and what submit and status say of the data, through real workers."""

import pytest

from tests.support.project import Project
from tests.support.trainer import evaluate, write_photos

ENTRY = {"model": "net:Net", "epoch": 2, "batch_size": 4, "image_size": 16, "resources": {"gpus": 0}}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    data = write_photos(tmp_path / "photos")
    (data / "val").rename(data / "test")
    (project.root / "net.py").write_text("from tuner.train.models.small import SmallNet as Net\n")
    project.entries(mine=ENTRY | {"data": str(data)})
    yield project
    project.close()


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def test_the_winner_is_scored_once_on_images_that_chose_nothing(project):
    submitted = project.run("--set", "val_fraction=0.25")
    assert "Data: 12 training, 4 validation, 7 test images in 3 classes" in said(submitted)
    (project.root / "net.py").unlink()  # the frozen one is used
    (row,) = project.json("test", "mine")
    (weights,) = project.out.glob("*/*/attempt-*/checkpoints/best.pt")
    (by_hand,) = evaluate("--load", weights, "--model", "smallnet", "--split", "test")
    assert (row["test_count"], row["test_loss"]) == (7, pytest.approx(by_hand["test_loss"]))
    assert "tested already" in said(project.tune("test", "mine", "--data", project.stage, code=2))
    again = said(project.tune("test", "mine"))
    assert f"top1 {row['test_top1']:.2f}%" in again and "Job" not in again
    assert len(project.json("best", "mine")) == 1 and "val_fraction" not in said(
        project.tune("status", "mine")
    )


def test_a_winner_chosen_on_the_test_split_is_called_that(project):
    advice = "is its test split, and whatever is chosen by it scores too well. Set val_fraction"
    for result in (project.run(), project.tune("status", "mine"), project.tune("best", "mine")):
        assert advice in said(result)
    assert "can give no honest score" in said(project.tune("test", "mine", code=2))


@pytest.mark.parametrize(
    ("change", "message"),
    [("weights=gone.pt", "gone.pt is not a file"), ("val_fraction=[0.1,0.2]", "cannot be ranked")],
)
def test_what_would_spoil_every_trial_is_refused_at_submission(project, change, message):
    assert message in said(project.submit("--set", change, code=2)) and not project.out.exists()
