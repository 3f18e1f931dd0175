import shlex
import shutil

import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


def test_each_retraining_is_a_whole_trial_of_the_frozen_code(project):
    project.entry(x=[0.5, 0.1], resources={"gpus": 1, "parallel": 1})
    project.run("--data", project.stage)
    (project.root / "train.py").write_text("raise SystemExit('edited since')")
    ranked, first_start = project.json("best", "mine"), project.starts()[0]

    project.tune("retrain", "mine")
    project.tune(*shlex.split(project.json("show", "mine", "2")[0]["commands"]["retrain"])[1:])
    for before, out, start in zip(
        ranked, ["mine-retrained", "mine-retrained-2"], project.starts()[2:], strict=True
    ):
        [again] = project.json("best", out)
        assert (again["params"], again["value"], again["epochs"]) == (before["params"], before["value"], 3)
        assert start["from"] == 0 and start["env"].keys() == first_start["env"].keys()
        assert start["env"]["TUNE_DATA"] == str(project.stage)

    assert "needs a fresh folder" in project.tune("retrain", "mine", "--out", "mine", code=2).stderr
    shutil.rmtree(project.out / "sweeps/mine/code-1")
    assert "add --new-code" in project.tune("retrain", "mine", code=2).stderr
    assert project.json("best", "mine") == ranked and len(list(project.out.parent.iterdir())) == 3
    assert "edited since" in project.tune("retrain", "mine", "--new-code", code=1).stdout


def test_a_classic_trial_is_retrained_by_todays_trainer(project):
    config = "0.05_0.25_2_0.9_2000000_1_64_4e-05_0_False_fixedStep"
    log = project.root / f"old/tmps/Digits_smallnet@{config}@old/checkpoints/log.txt"
    log.parent.mkdir(parents=True)
    log.write_text("Learning Rate\tTrain Loss\tValid Loss\tTrain Acc.\tValid Acc.\t\n0.05\t2\t2\t40\t50\t\n")
    command = project.json("show", "./old")[0]["commands"]["retrain"].replace("DATA", "digits")
    project.tune(*shlex.split(command)[1:], "--cluster", "bench", "--gpus", 0)
    [again] = project.json("best", "old-retrained")
    assert (again["config"], again["epochs"]) == (config, 1)
