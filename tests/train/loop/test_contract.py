"""The trainer as a worker runs it, alone and in groups, and what it says."""

import json
import os
import pty
import re
import socket
import subprocess
import sys
import time

import pytest
import torch

from tests.support.trainer import (
    NOISY,
    Running,
    assert_same_weights,
    contract,
    load,
    rows,
    train,
    train_group,
)
from tuner.train.outputs import progress


def test_under_the_contract(tmp_path):
    env = contract(tmp_path, data="/the/unstaged/copy", dropout=0.1, drop_back="False") | {
        "TUNE_DATA": "digits"
    }
    first, data, *epochs, last = Running("train", [], env=env).wait().stdout.splitlines()
    assert data.startswith("Data: 1,435 training, 362 validation images in 10 classes")
    assert first == (
        f"{socket.gethostname()} | 1 rank on cpu, bsp, fp32 | "
        "smallnet at 8 px, resident loader | batch 32 (32 per rank) | lr 0.05"
    )
    assert [bool(re.search(r"val loss .* img/s, \d+% data wait, .* left$", line)) for line in epochs] == [
        True
    ] * 2
    assert last.startswith("Finished.")
    assert [(row["epoch"], row["lr"]) for row in rows(tmp_path)] == [(1, 0.05), (2, pytest.approx(0.045))]
    assert load(tmp_path)["settings"]["data"] == "/the/unstaged/copy"
    report = json.loads((tmp_path / "progress.json").read_text())
    assert report.pop("images_per_second") > 0
    assert report == {"position": 2, "saved": 2, "gpu_memory_mb": None, "device": "cpu"}


def test_a_stopped_pair_of_ranks_saves_one_step_and_exits_0(tmp_path):
    env = contract(tmp_path, model=NOISY, epoch=1000) | {"SCRIPT": f"0:9:touch={tmp_path / 'stop'}"}
    assert "saved after step 3 of epoch 2" in Running("train", [], env=env, ranks=2).wait().stdout
    assert json.loads((tmp_path / "progress.json").read_text())["saved"] == 1.5
    assert (load(tmp_path)["epoch"], load(tmp_path)["step"], len(rows(tmp_path))) == (1, 3, 1)


def test_a_stop_in_the_last_step_still_completes(tmp_path):
    result = train(tmp_path, model=NOISY, env={"SCRIPT": "0:12:SIGTERM"})
    assert "Finished" in result.stdout and len(rows(tmp_path)) == 2


def test_members_of_a_group_get_what_they_would_get_alone(tmp_path):
    members = {
        "first": {"model": NOISY, "mixup": 0.5},
        "longer": {"dropout": 0.3, "epoch": 3, "optimizer": "adamw", "lr_value": 1e-3},
        "diverging": {"lr_value": 1e30},
        "stopped": {"dropout": 0.1, "lr_value": 0.01},
        "other seed": {"seed": 3},
        "resumed": {"lr_value": 0.02, "dropout": 0.2},
    }
    train(tmp_path / "resumed", epoch=1, **members["resumed"])
    envs = [contract(tmp_path / name, **values) for name, values in members.items()]
    train_group(tmp_path, envs, env={"SCRIPT": f"0:3:touch={tmp_path / 'stopped/stop'}"})
    assert str(rows(tmp_path / "diverging")[-1]["train_loss"]) == "nan"
    assert (load(tmp_path / "stopped")["epoch"], load(tmp_path / "stopped")["step"]) == (0, 3)
    (tmp_path / "stopped/stop").unlink()
    train_group(tmp_path, [envs[0], envs[3]])
    for name in members.keys() - {"diverging"}:
        train(tmp_path / "alone" / name, **members[name])
        assert_same_weights(tmp_path / "alone" / name, tmp_path / name)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"data": "/no/such/folder"}, r"^Data error: .*/no/such/folder"),
        ({"data": "/no/such/folder", "ranks": 2}, r"^Data error: [^\n]*\n$"),
        ({"data": None}, r"^Data error: no dataset was given"),
        ({"device": "cuda", "env": {"CUDA_VISIBLE_DEVICES": ""}}, "no usable GPU"),
        ({"device": "auto", "gpus": 1, "env": {"CUDA_VISIBLE_DEVICES": ""}}, "no usable GPU"),
        ({"device": "auto", "env": {"CUDA_VISIBLE_DEVICES": "", "SLURM_GPUS_ON_NODE": 1}}, "no usable GPU"),
        ({"batch_size": 1, "ranks": 2}, "cannot be shared by 2 ranks"),
        ({"model": "squeezenet1_1", "image_size": 8}, "^8 pixels are too few for squeezenet1_1"),
        ({"image_size": 1, "batch_size": 1, "model": "resnet8"}, "needs two images in each pass"),
        ({"lr": 1}, r"did you mean --lr-value\?"),
        ({"lr_valeu": 1}, r"did you mean --lr-value\?"),
        ({"epoch": "ten"}, "^--epoch: must be a whole number"),
    ],
    ids=str,
)
def test_trouble_exits_2_with_a_line_that_names_the_cause(options, pattern, tmp_path):
    assert re.search(pattern, train(tmp_path, code=2, **options).stderr)


def test_an_old_torch_is_refused_by_name(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.4.0a0+nv24.7'\n")
    command = [sys.executable, "-m", "tuner.train", "--data", "digits"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.startswith("Image error: torch 2.4.0a0+nv24.7 is too old")


def test_a_small_run_on_a_terminal_shows_live_progress_and_imports_nothing_slow(tmp_path):
    code = (
        "import sys; from tuner.train.command import main; main(sys.argv[1:]); "
        "print('slow:', {'torchvision', 'torch._dynamo', 'typer', 'pandas'} & set(sys.modules))"
    )
    ours, theirs = pty.openpty()
    arguments = ["--data", "digits", "--epoch", "1", "--device", "cpu", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", code, *arguments], stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert re.search(r"\r\x1b\[Kepoch 1/1 +\d+%  loss .* img/s, \d+% data wait, .* left", shown)
    assert "slow: set()" in shown


def test_fake_data_and_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(tmp_path, data=None, fake=True, tensorboard=True)
    written = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [event.value for event in written] == pytest.approx([row["train_loss"] for row in rows(tmp_path)])


def test_a_runs_own_params_file_repeats_it(tmp_path):
    train(tmp_path / "first", dropout=0.3, milestones=[1], step_type="schedule")
    Running("train", ["--params", tmp_path / "first/params.json", "--out", tmp_path / "second"]).wait()
    assert_same_weights(tmp_path / "first", tmp_path / "second")


def test_long_calls_beat_only_while_they_work(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "HEARTBEAT_SECONDS", 0.05)
    path, cpu_clock = tmp_path / "progress.json", [0.0]
    monkeypatch.setattr(time, "process_time", lambda: cpu_clock[0])
    with progress.heartbeat_while_busy([progress.Progress(path, torch.device("cpu"), enabled=True)]):
        time.sleep(0.3)
        assert not path.exists()
        while not path.exists():
            cpu_clock[0] += 1
