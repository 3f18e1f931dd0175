"""A sweep outlives the release that submitted it: today's tune takes it over, and finishes it."""

import json
import sys

import pytest

from tests.release.user import RELEASES, ROOT, Tune, unpack, unpack_release
from tests.support.slurm import wait_until

ASHA = {"x": [0.1, 0.2, 0.5, 0.7], "search": {"stopping": "asha", "grace": 1}}


@pytest.fixture(scope="module", params=RELEASES)
def checkout(request, tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"), request.param)


@pytest.fixture
def earlier(checkout, project):
    return Tune(checkout, project)


def files(folder, pattern="*"):
    paths = (path for path in folder.rglob(pattern) if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_a_running_sweep_is_left_alone_until_it_is_cancelled_and_then_finished(project, earlier, today):
    project.entry(**ASHA)
    (project.stage / "hold").write_text("4")
    earlier("submit", "mine", "--cluster", "workstation")
    wait_until((project.stage / "held").exists, "the fourth start")
    [running] = [row for row in today.json("status", "mine") if row["state"] == "running"]
    frozen = files(project.sweep / "code-1")
    for command in (["resume"], ["submit"], ["confirm"], ["add", "x=0.9"], ["stop", running["id"]]):
        assert "tune cancel" in today(command[0], "mine", *command[1:], code=2)
    assert files(project.sweep / "code-1") == frozen
    assert [path.name for path in project.sweep.glob("version-*")] == ["version-1"]
    assert not list(project.out.glob("*/*/stopped.json"))
    assert earlier.json("status", "mine")

    today("cancel", "mine")
    users = files(project.sweep / "code-1/project")
    project.write("train.py", "raise SystemExit('edited since')")
    today("resume", "mine", "--wait")
    today("confirm", "mine", "--top", 1, "--seeds", 2, "--wait")

    trials = today.json("status", "mine")
    assert {row["state"] for row in trials} <= {"completed", "stopped"}
    assert sum(start["from"] == 0 for start in project.starts()) == len(trials) == 6, "each begins once"
    winner = today.json("show", "mine")[0]
    assert (winner["params"]["x"], winner["value"], winner["seeds"]) == (0.5, 75, 2)
    assert files(project.sweep / "code-1/project") == users
    assert files(project.sweep / "code-1/tune/tuner", "*.py") == files(ROOT / "tuner", "*.py")
    assert "format 2 is newer" in earlier("status", "mine", code=2)


def test_a_finished_search_is_submitted_again_with_a_larger_budget(project, earlier, today):
    space, search = {"x": {"low": 0, "high": 1}}, {"method": "random", "stopping": "none"}
    project.entry(**space, search=search | {"trials": 2})
    earlier("submit", "mine", "--cluster", "workstation", "--wait")
    project.entry(**space, search=search | {"trials": 3})
    today("submit", "mine", "--wait")
    assert len(today.json("best", "mine")) == len(project.starts()) == 3

    project.write("train.py", (project.root / "train.py").read_text() + "# edited\n")
    assert "--keep-results" in today("resume", "mine", "--new-code", code=2)


def test_new_trials_are_judged_on_the_same_values_as_the_old(project, earlier, today):
    """Both releases kept only an epoch's last value, so an earlier one must not win for a new trial."""
    lines = "for v in (100 - x, x): print(json.dumps({'epoch': 1, 'val_top1': v}), file=file, flush=True)"
    start = "import json, os, sys\nx, file = int(sys.argv[1]), open(os.environ['TUNE_METRICS'], 'a')\n"
    project.write("train.py", start + lines)
    for tune, values in ((earlier, [20]), (today, [20, 10])):
        project.entry(x=values, epoch=1, command=[sys.executable, "train.py", "{x}"])
        tune("submit", "mine", "--cluster", "workstation", "--wait")
    assert [row["value"] for row in today.json("best", "mine")] == [20, 10]


def test_the_trainer_keeps_the_settings_and_results_of_a_frozen_sweep(project, earlier, today):
    entry = {"model": "smallnet", "data": "digits", "epoch": 1, "resources": {"gpus": 0, "parallel": 1}}
    project.write("models/parameters.json", {"mine": entry | {"lr_value": 0.1}})
    earlier("submit", "mine", "--cluster", "workstation", "--wait")
    [before] = today.json("best", "mine")

    today("submit", "mine", "--wait")
    assert today.json("best", "mine") == [before]
    # Another split, other labels or another decoder would give another score.
    today("retrain", "mine", "--out", "again", "--wait")
    [again] = today.json("best", "again")
    assert (again["params"], again["value"]) == (before["params"], before["value"])


@pytest.fixture(params=["c055b08", "format-2"])
def recorded(request, project):
    """The run folders that an earlier tune wrote for `unedited.py`, and what it read from them."""
    unpack(f"runs-{request.param}", project.root.parent)
    return json.loads((project.root.parent / "expected.json").read_text())


def test_the_recorded_folders_open_as_their_release_read_them(recorded, today):
    for name, expected in recorded.items():
        assert today("export", name, "--curves") == expected["curves"]
        for command in expected.keys() - {"curves"}:
            rows = today.json(command, name)
            assert [
                {key: row[key] for key in old} for row, old in zip(rows, expected[command], strict=True)
            ] == (expected[command])


@pytest.mark.parametrize(("name", "epochs"), [("half_done", 6), ("staged_half_done", 4), ("staged", 4)])
def test_the_recorded_sweeps_are_finished_with_whole_curves(name, epochs, recorded, today):
    today("resume", name, "--wait")
    rows = today.json("status", name)
    assert {row["state"] for row in rows} <= {"completed", "stopped"}
    assert not any(row["set_apart"] for row in rows)
    for row in rows:
        loss, by_hand = 4.0, []
        for epoch in range(1, row["epochs"] + 1):
            loss = loss / 2 + abs(row["params"]["lr"] - 0.3)
            by_hand.append([epoch, round(loss, 6)])
        points = today.json("show", name, row["id"])[0]["metrics"]
        assert [[point["epoch"], point["val_loss"]] for point in points] == by_hand
    winner = today.json("show", name)[0]
    assert (winner["params"]["lr"], winner["epochs"]) == (0.25, epochs)
