"""Reports on sweeps that workers really ran."""

import json
import os
import pty
import shlex
import subprocess
import sys

import tuner
from tests.support.cli import tune

# Waits at its first epoch for the file `go`, so that a test can see it running.
PROGRAM = """
import json, os, sys, time
rate = json.load(open(os.environ["TUNE_PARAMS"]))["lr"]
if rate == 3:
    raise ValueError("three is too many")
for epoch in 1, 2:
    with open(os.environ["TUNE_METRICS"], "a") as file:
        print(json.dumps({"epoch": epoch, "val_top1": 10 * rate + epoch}), file=file)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
"""


def test_submit_from_python_and_watch(project, tmp_path_factory):
    go = tmp_path_factory.mktemp("outside") / "go"  # a path into the project would mean the trial's copy
    (project / "train.py").write_text(PROGRAM)
    entry = {"command": [sys.executable, "train.py", str(go)], "epoch": 2, "lr": [9], "note": ""}
    (project / "searches.json").write_text(json.dumps({"mine": entry}))
    overrides = {"lr": range(1, 4), "note": "a, b", "resources.gpus": 0, "resources.parallel": 1}
    submitted = tuner.submit("mine", params="searches.json", overrides=overrides, cluster="workstation")
    assert submitted.sweep.fixed["note"] == "a, b"
    watching = [sys.executable, "-m", "tuner", "status", "mine", "--watch"]
    screen, terminal = pty.openpty()
    try:
        piped = subprocess.Popen(watching, stdout=subprocess.PIPE, text=True)
        live = subprocess.Popen(watching, stdout=terminal, env=os.environ | {"TERM": "xterm"})
        os.close(terminal)
        assert any("1 running" in line for line in piped.stdout)
        drawn = b""
        while b"running" not in drawn:
            drawn += os.read(screen, 4096)
    finally:
        go.touch()
    while b"three is too many" not in drawn.partition(b"finished")[2]:
        drawn += os.read(screen, 4096)
    rest = piped.stdout.read()
    assert (piped.wait(), live.wait()) == (0, 0)
    os.close(screen)
    assert b"\x1b[2K" in drawn  # redrawn in place
    assert (
        "2 completed, 1 failed" in rest and "| ValueError: three is too many" in rest and "\x1b" not in rest
    )

    tuner.wait(submitted.folder)
    assert tuner.trials("mine")[["lr", "state"]].values.tolist() == [
        [2, "completed"],
        [1, "completed"],
        [3, "failed"],
    ]


def test_the_winners_weights_load_into_a_plain_model(run, project):
    import torch

    tune(
        "train", "--data", "digits", "--out", "first", "--epoch", 1, "--lr-value", 0.05, "--nesterov", "true"
    )
    run("export", "first", "-o", "winner.pt")
    weights = torch.load(project / "winner.pt", weights_only=True)
    assert all(isinstance(value, torch.Tensor) for value in weights.values())
    (shown,) = run("show", "first", "--json")
    evaluate = shlex.split(shown["commands"]["evaluate"])[1:-1]
    scores = json.loads(tune(*evaluate, "winner.pt", "--model", "smallnet", "--json").stdout)
    assert round(scores[0]["val_top1"], 3) == round(shown["value"], 3)
