"""Whole sweeps through the command line, on the workstation backend."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.project import Project, assert_whole

AWKWARD = [
    "two words",
    "it's",
    'say "hi"',
    "$(touch pwned)",
    "`touch pwned`",
    "50%j #1",
    "a@b",
    "é/ü",
    "; ls",
]


def test_a_grid_runs_and_leaves_the_documented_folder(project):
    project.entry(x=[0.1, 0.5])
    result = project.submit("--wait")
    assert "Started job" in result.stdout
    assert_whole(project.trials(), 3)

    best = project.json("best", "mine")
    assert [(row["rank"], row["config"], row["value"]) for row in best][0] == (1, "epoch=3+x=0.5", 75.0)
    folder = project.out / "epoch=3+x=0.5"
    assert json.loads((folder / "mine" / "trial.json").read_text())["params"] == {"epoch": 3, "x": 0.5}
    [stdout] = folder.glob("mine_*_*.stdout")
    assert stdout.read_text() == "rank 0 starts after epoch 0\n"
    assert stdout.with_suffix(".stderror").exists()
    assert "starts after epoch 0" in project.tune("logs", "mine", "x=0.5").stdout

    moved = project.root / "elsewhere"
    shutil.move(project.out, moved)
    log = (moved / "tmps" / "mine@epoch=3+x=0.5@mine" / "checkpoints" / "log.txt").read_text().splitlines()
    assert log[0] == "Learning Rate\tTrain Loss\tValid Loss\tTrain Acc.\tValid Acc.\t"
    assert log[3] == "nan\tnan\t25.000000\tnan\t75.000000\t"
    assert [row["value"] for row in project.json("best", moved)] == [row["value"] for row in best]


def test_submitting_again_adds_only_what_is_missing(project):
    project.entry(x=[0.1, 0.2])
    project.run()
    assert "Nothing is left to run" in project.run().stdout

    project.entry(x=[0.2, 0.3])
    assert "1 trial added" in project.run().stdout
    assert sorted(start["params"]["x"] for start in project.starts()) == [0.1, 0.2, 0.3]


def test_the_same_names_on_other_data_are_refused(project):
    (project.root / "a").mkdir()
    (project.root / "b").mkdir()
    project.entry(x=0.1)
    project.run("--data", "a")
    assert "choose another --out" in project.submit("--data", "b", code=2).stderr
    assert len(project.starts()) == 1


def test_a_missing_script_is_refused_before_anything_is_written(project):
    project.entry(command=["python", "trian.py"])
    assert "trian.py, which is not in" in project.submit(code=2).stderr
    assert not (project.root / "runs").exists()


def test_a_dry_run_writes_nothing_and_prints_the_script_that_is_used(project):
    project.entry(x=[0.1, 0.2])
    script = project.submit("--dry-run").stdout
    assert not (project.root / "runs").exists()
    project.run()
    assert (project.out / "sweeps" / "mine" / "version-1" / "job.sh").read_text() == script


@pytest.mark.parametrize(("launch", "ranks"), [("per_gpu", ["0", "1"]), ("per_node", [None])])
def test_the_program_gets_the_contracts_variables(project, launch, ranks):
    project.entry(x=0.1, resources={"gpus": 2, "launch": launch})
    project.run()
    variables = [start["env"] for start in project.starts()]
    for name in ("RANK", "LOCAL_RANK"):
        assert sorted(each.get(name) for each in variables) == ranks
    assert {each.get("WORLD_SIZE") for each in variables} == {"2" if ranks[1:] else None}
    assert len({(each.get("MASTER_ADDR"), each.get("MASTER_PORT")) for each in variables}) == 1
    assert Path(variables[0]["TUNE_OUTPUT_DIR"]).is_dir()
    [trial] = project.trials()
    assert trial.gpu_hours == pytest.approx(2 * trial.seconds / 3600)


def test_awkward_values_and_paths_stay_text(tmp_path):
    project = Project(tmp_path / "my pro'ject $HOME 100%j #é@")
    project.out = project.root / "runs" / "o ut$x @#'é"
    project.entry(epoch=1, word=AWKWARD, command=[sys.executable, "train.py", "--word={word}"])
    project.run("--out", project.out.name)
    assert sorted(start["argv"] for start in project.starts()) == sorted([f"--word={w}"] for w in AWKWARD)
    assert sorted(row["params"]["word"] for row in project.json("best", project.out)) == sorted(AWKWARD)
    assert not list(tmp_path.rglob("pwned"))


@pytest.mark.parametrize(("workers", "points"), [(16, 12), (32, 40)])
def test_many_workers_run_each_point_once_without_file_locks(project, workers, points):
    no_locks = project.stage / "sitecustomize.py"
    no_locks.write_text("import fcntl\nfcntl.flock = fcntl.lockf = None\n")
    project.entry(x=list(range(points)), resources={"parallel": workers})
    project.freeze()
    for worker in [project.start_worker(PYTHONPATH=str(project.stage)) for _ in range(workers)]:
        assert worker.wait(300) == 0
    assert sorted(start["params"]["x"] for start in project.starts()) == list(range(points))
    assert_whole(project.trials(), 3)
    assert project.snapshot().sweeps["mine"].state == "finished"


def test_a_slow_trial_holds_up_no_other_and_the_longest_starts_first(project):
    quick = [{"x": x, "epoch": 1} for x in range(6)]
    project.entry(cases=[*quick, {"x": 9, "epoch": 5}], hold_at=2, resources={"parallel": 2})
    entry = json.loads((project.root / "models/parameters.json").read_text())["mine"]
    del entry["epoch"]
    project.entries(mine=entry)
    project.hold()
    project.submit()
    project.until(lambda: project.states() == ["completed"] * 6 + ["running"])
    assert project.trials()[0].params["x"] == 9
    project.let_go()
    project.wait()


def test_own_programs_share_a_gpu_and_its_hours(project):
    project.entry(x=[0.1, 0.2, 0.3], resources={"gpus": 1, "parallel": 1, "trials_per_gpu": 3})
    project.hold()
    project.submit()
    assert len({trial.owner for trial in project.until_held(3)}) == 1
    project.let_go()
    trials = project.wait().trials
    assert_whole(trials, 3)
    assert sum(trial.gpu_hours for trial in trials) * 3600 < 0.7 * sum(trial.seconds for trial in trials)


def test_two_sweeps_share_a_folder_and_each_runs_only_its_own(project):
    base = {"command": [sys.executable, "train.py"], "epoch": 2, "env": {"STAGE": str(project.stage)}}
    project.entries(mine=base | {"x": [0.1, 0.2]}, other=base | {"x": 0.3})
    project.freeze()
    project.submit("--out", "mine", entry="other")
    project.until(lambda: project.snapshot().sweeps["other"].state == "finished")
    assert project.states() == ["completed", "pending", "pending"]
    assert "tune resume" in project.tune("status", "mine").stdout
    project.tune("resume", "mine", "--entry", "mine", "--wait")
    assert project.states() == ["completed"] * 3
