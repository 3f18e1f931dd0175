"""The built-in trainer, on real ranks, in a real container, under a real Slurm."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tuner
from tests.support.project import assert_whole, jobs, until_queue_is_empty
from tests.support.slurm import Node, host_binds
from tuner.common.files import read_json
from tuner.store.trials.trial import Trial

pytestmark = [pytest.mark.slurm, pytest.mark.container, pytest.mark.timeout(1200)]
DIGITS = {"model": "smallnet", "data": "digits"}


def weights(project, trial):
    import torch

    return torch.load(Trial(project.out / trial.id).checkpoint_folder() / "last.pt", weights_only=True)[
        "model"
    ]


def preempt(project, node):
    project.slurm.run(
        "sbatch", "-p", "urgent", "-w", node, "--exclusive", "-o", "/dev/null", "--wrap", "true"
    )


@pytest.fixture
def class_folders(tmp_path):
    """The digits as an ImageNet-style folder of PNG files, reached through a link."""
    table = Path(tuner.__file__).parent / "train" / "data" / "embedded" / "digits.csv.gz"
    for number, row in enumerate(np.loadtxt(table, np.int64, delimiter=",")):
        folder = tmp_path / "far" / "digits" / ("train" if number % 5 else "val") / str(row[-1])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((row[:-1] * 15).astype(np.uint8).reshape(8, 8)).save(folder / f"{number}.png")
    (tmp_path / "images").symlink_to(tmp_path / "far" / "digits")
    return tmp_path / "images"


def test_a_grid_of_two_rank_trials(project, image, class_folders):
    grid = {"lr_value": [0.00001, 0.03, 0.1], "momentum": [0, 0.9], "epoch": 3, "batch_size": 32}
    project.entries(smallnet_grid=grid | {"image_size": 8, "crop": "none", "flip": False})
    flags = ["--image", image, "--data", class_folders, "--gpus", 2, "--parallel", 2]
    project.tune("submit", "smallnet", "_grid", "mine", "--cluster", "test", *flags)
    trials = project.wait(900).trials
    assert len(trials) == 6
    assert_whole(trials, 3)
    best, worst = project.json("best", "mine")[0], project.json("worst", "mine")[0]
    assert best["value"] > 85
    assert worst["value"] < 50
    assert worst["params"]["lr_value"] == 0.00001

    [stdout] = project.out.glob(f"{best['config']}/{best['run']}_*_*.stdout")
    assert "2 ranks" in stdout.read_text()
    log = project.out / "tmps" / f"{best['run']}@{best['config']}@mine" / "checkpoints" / "log.txt"
    assert max(float(line.split("\t")[4]) for line in log.read_text().splitlines()[1:]) == pytest.approx(
        best["value"]
    )


def test_one_trial_over_two_nodes(project, image):
    project.entries(mine=DIGITS | {"epoch": 2})
    project.submit("--image", image, "--nodes", 2, "--gpus", 1)
    project.until(lambda: jobs(project, "%D", "-t", "running") == ["2"])
    [trial] = project.wait(600).trials
    assert_whole([trial], 2)
    assert trial.gpu_hours == pytest.approx(2 * trial.seconds / 3600)
    assert "2 ranks" in project.tune("logs", "mine").stdout


def test_final_weights_survive_a_preemption_a_time_limit_a_requeue_and_a_lost_node(site, image, tmp_path):
    import torch

    # The image gets the host's /usr, so Slurm's commands are covered over: real images have none.
    hidden = [f"/dev/null:{shutil.which(name)}" for name in ("scontrol", "sbatch", "squeue", "srun")]
    project = site(profile={"binds": host_binds() + hidden}, nodes=[Node(), Node()])
    shutil.copy(Path(__file__).with_name("paced_model.py"), project.root)
    entry = {"model": "paced_model:build", "data": "digits", "epoch": 12, "checkpoint_seconds": 2}
    entry |= {"env": {"STAGE": str(project.stage)}, "binds": [str(project.stage)]}
    resources = {"gpus": 2, "time": "1:00:00", "min_time": False, "grace_time": 30}
    project.entries(mine=entry | {"resources": resources})
    project.hold()
    project.submit("--image", image)

    def once_it_has_saved_further(attempt, beyond=0.0):
        def saved():
            [trial] = project.trials()
            progress = read_json(project.out / trial.id / f"attempt-{attempt}" / "progress.json") or {}
            return (progress.get("saved") or 0) > beyond and (trial, progress["saved"])

        return project.until(saved)

    trial, position = once_it_has_saved_further(1)
    preempt(project, trial.owner.host)
    trial, position = once_it_has_saved_further(2, position + 0.1)
    project.slurm.run("scontrol", "update", f"JobId={trial.owner.job}", "TimeLimit=1")
    project.until(lambda: project.attempts(trial)[1].outcome != "running")
    project.until(lambda: jobs(project, "%T", "-j", trial.owner.job) == ["PENDING"])
    project.slurm.run("scontrol", "update", f"JobId={trial.owner.job}", "TimeLimit=60")
    trial, position = once_it_has_saved_further(3, position + 0.1)
    project.slurm.run("scontrol", "requeue", trial.owner.job)
    trial, position = once_it_has_saved_further(4, position + 0.1)
    project.slurm.kill_node(trial.owner.host)
    once_it_has_saved_further(5, position + 0.1)
    project.let_go()
    [trial] = project.wait(600).trials
    assert_whole([trial], 12)
    attempts = project.attempts(trial)
    assert attempts[1].detail == "time limit"
    assert attempts[1].position % 1 or attempts[0].position % 1, "neither saved in mid-epoch"
    disturbed = weights(project, trial)

    project.out = project.root / "runs" / "undisturbed"
    project.run("--image", image, "--out", "undisturbed")
    [calm] = project.trials()
    assert calm.attempts == 1
    assert list(calm.curve) == list(trial.curve)
    torch.testing.assert_close(disturbed, weights(project, calm), rtol=0, atol=0)


def test_an_auto_search_pauses_promotes_is_preempted_keeps_its_budget_and_confirms(site, image):
    project = site(nodes=[Node(), Node()])
    search = {"method": "auto", "trials": 9, "gpu_hours": 1, "confirm": {"top": 1, "seeds": 2}}
    search["start"] = [{"lr_value": 0.1}, {"lr_value": 0.25}]  # good, but paused until a third has reported
    space = {"lr_value": {"low": 0.00001, "high": 0.3, "log": True}, "epoch": 9}
    paced = {"model": "paced_model:build", "env": {"STAGE": ".", "STEP_SECONDS": "0.01"}}
    project.entries(mine=DIGITS | space | paced | {"search": search})
    shutil.copy(Path(__file__).with_name("paced_model.py"), project.root)
    project.submit("--image", image, "--gpus", 1, "--parallel", 2)
    # A starting point that was preempted could report last, and then go on without ever being paused.
    project.until(lambda: sum(t.epochs > 0 and t.state != "running" for t in project.trials()) >= 2)
    running = project.until(lambda: [t for t in project.trials() if t.state == "running" and not t.epochs])
    preempt(project, running[0].owner.host)

    trials = project.wait(1000).trials
    assert project.snapshot().sweeps["mine"].state == "finished"
    histories = [[attempt.outcome for attempt in project.attempts(trial)] for trial in trials]
    assert any(history[0] in ("interrupted", "lost") for history in histories)
    assert any("paused" in history for history in histories)
    assert any("paused" in history[:-1] for history in histories)
    assert sum(not trial.confirms for trial in trials) == 9
    assert 0 < sum(trial.gpu_hours for trial in trials) <= 1
    winner = project.json("best", "mine")[0]
    assert (winner["epochs"], winner["seeds"]) == (9, 2)
    assert winner["low"] <= winner["mean"] <= winner["high"]
    until_queue_is_empty(project)


def test_trials_share_a_gpu_and_a_longer_one_starts_from_a_shorter(project, image):
    project.entries(
        mine=DIGITS | {"lr_value": [0.03, 0.1, 1e30], "epoch": 2, "resources": {"trials_per_gpu": 3}}
    )
    project.run("--image", image)
    assert project.states() == ["completed", "completed", "diverged"]
    assert len(list(project.out.glob("*/*/attempt-*/group.json"))) == 1

    assert "continue from shorter" in project.run("--set", "epoch=3", "--set", "lr_value=0.1").stderr
    *_, longer = project.trials()
    assert_whole([longer], 3)
    assert len((project.out / longer.id / "attempt-1" / "metrics.jsonl").read_text().splitlines()) == 1


def test_one_trials_failure_does_not_fail_those_that_share_its_gpu(project):
    project.entries(
        mine=DIGITS
        | {
            "model": ["smallnet", "nothing:here"],
            "image_size": 8,
            "epoch": 1,
            "resources": {"trials_per_gpu": 2},
        }
    )
    project.run()
    assert [(trial.state, trial.attempts) for trial in project.trials()] == [("completed", 2), ("failed", 2)]
