import math
import re
import subprocess
import sys

import pytest

from tests.support.made_up_runs import MadeUp, write_run, write_search
from tuner.common.errors import UserError
from tuner.space.sweep import SearchSpec


def prose(text):
    return " ".join(text.split())


@pytest.fixture
def under_way(runs):
    trials = [
        MadeUp({"lr": 1}, [10, 20, 30, 40]),
        MadeUp({"lr": 2}, [15, 25], "running"),
        MadeUp({"lr": 3}, [], "pending"),
        MadeUp({"lr": 4}, [], "pending"),
    ]
    write_run(runs / "going", trials, fixed={"epoch": 4}, choices={"lr": [1, 2, 3, 4]}, gpus=2, ending=None)


def test_rows(run, under_way):
    rows = run("status", "going", "--json")
    keys = ("run", "config", "params", "state", "epochs", "attempts", "cause", "gpu_hours")
    assert [rows[1][key] for key in keys] == [
        "mine",
        "epoch=4+lr=2",
        {"epoch": 4, "lr": 2},
        "running",
        2,
        1,
        None,
        4,
    ]
    assert len(run("status", "going", "--where", "state=pending", "--json")) == 2


def test_progress_best_and_forecast(run, under_way):
    # 6 of 16 epochs are done, each of an hour on 2 GPUs, and one worker does the other 10.
    printed = prose(run("status", "going"))
    assert "running, 37%, about 10 h left" in printed
    assert "1 completed, 2 pending, 1 running" in printed
    assert "val_top1 40.00 with lr=1" in printed
    assert "12.0 GPU-hours; about 20.0 more to come" in printed
    assert re.search(r"completed 4/4 40.00 [a-z]\w{6} 1 ▁▃▆█", printed)


def test_failures_are_grouped_with_their_lines_and_remedy(run, runs):
    memory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB"
    trials = [
        MadeUp({"lr": n, "batch": 512}, [], "failed", "gpu_memory", memory.format(n)) for n in (1, 2, 3)
    ]
    trials += [
        MadeUp({"lr": 1, "batch": 64}, [], "failed", "program", "  x = table[key]\nKeyError: '[bold]'"),
        MadeUp({"lr": 2, "batch": 64}, [1, math.nan], "diverged"),
    ]
    write_run(runs / "my run", trials)
    printed = run("status", "my run")
    assert "3 trials failed (gpu_memory), all with batch=512" in printed
    assert printed.count("CUDA out of memory") == 1
    assert "| KeyError: '[bold]'" in printed
    assert "tune resume 'my run' --failed --new-code" in printed
    assert "1 trial diverged, with lr=2 batch=64" in printed


@pytest.mark.parametrize(
    ("ending", "message"),
    [("halted", "halted: they failed alike"), (None, "no job is running"), ("cancelled", "was cancelled")],
)
def test_a_sweep_that_stands_still_says_what_to_type(run, runs, ending, message):
    write_run(runs / "still", [MadeUp({"lr": 1}, [], "pending")], ending=ending, detail="they failed alike")
    for command in ("status", "best"):
        printed = run(command, "still")
        assert message in prose(printed) and "\n  tune resume still\n" in printed


def test_a_metric_that_was_never_reported(run, runs):
    write_run(runs / "silent", [MadeUp({"lr": 1}, [None, None], also={"accuracy": 0.5, "loss": 2})])
    for command in ("status", "best"):
        assert "never reported val_top1, only accuracy, loss" in prose(run(command, "silent"))
    assert run("best", "silent", "--json") == []
    assert "only accuracy, loss" in run.notes
    assert run("best", "silent", "--metric", "accuracy", "--json")[0]["value"] == 0.5


def test_damaged_lines_are_reported(run, runs):
    (trial,) = write_run(runs / "torn", [MadeUp({"lr": 1}, [], "running")], ending=None)
    lines = '{"epoch": 1, "val_top1": 5}\n{"epoch": 2, "val_\n\n{"epoch": 3, "val_top1": 9}\n'
    (trial / "attempt-1" / "metrics.jsonl").write_text(lines)
    assert "Skipped 1 damaged line" in run("status", "torn")
    assert [(row["epochs"], row["damaged_lines"]) for row in run("status", "torn", "--json")] == [(3, 1)]


def test_without_out(run, runs):
    assert run("status", "--json") == [] and "No sweeps under runs" in run.notes
    write_run(runs / "first", [MadeUp({"lr": 1}, [61])])
    assert "mine in first" in run("status")
    write_run(runs / "second", [MadeUp({"lr": 1}, [0.25])], search=SearchSpec(metric="loss", goal="min"))
    printed = prose(run("status"))
    assert "first finished 100% 1 - 61.00" in printed and "second finished 100% 1 - 0.2500" in printed
    assert {row["out"] for row in run("status", "--json")} == {"first", "second"}


def test_a_large_sweep_is_summed_up(run, runs):
    write_search(runs / "many", 100)
    assert len(run("status", "many").splitlines()) < 40
    assert len(run("status", "many", "--all").splitlines()) > 100


def test_a_folder_of_folders_points_inside(run, runs):
    (trial,) = write_run(runs / "inner", [MadeUp({"lr": 1}, [1])])
    with pytest.raises(UserError, match="such as .*inner"):
        run("status", runs)
    with pytest.raises(UserError, match="part of, .*inner"):
        run("status", trial)


def test_listing_imports_nothing_heavy(runs, project):
    write_search(runs / "many", 12)
    program = (
        "import sys; from tuner.cli.main import build; app = build()\n"
        "for command in 'status', 'best': app([command, 'many'], standalone_mode=False)\n"
        "assert not (heavy := {'pandas', 'scipy', 'numpy', 'torch', 'optuna'} & set(sys.modules)), heavy"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
