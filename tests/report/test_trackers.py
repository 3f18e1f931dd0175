"""Exports, read back with each tracker's own library, offline."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import tune
from tests.support.made_up_runs import MadeUp, write_run
from tests.support.project import Project

QUIET = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    for name, value in (
        QUIET | {f"WANDB_{kind}_DIR": str(tmp_path / "home") for kind in ("CACHE", "CONFIG", "DATA")}
    ).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def tensorboard(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams import metadata

    for run in {path.parent for path in folder.rglob("*tfevents*")}:
        events = EventAccumulator(str(run)).Reload()
        start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        lr = metadata.parse_session_start_info_plugin_data(start).hparams["lr"].number_value
        yield lr, [(event.step, event.value) for event in events.Scalars("val_top1")]


def mlflow(folder):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    for run in client.search_runs([each.experiment_id for each in client.search_experiments()]):
        history = client.get_metric_history(run.info.run_id, "val_top1")
        yield float(run.data.params["lr"]), sorted((point.step, point.value) for point in history)


def wandb(folder):
    """`wandb sync` joins the files of one id into one run."""
    runs = {}
    for file in sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns):
        points = runs.setdefault(file.name, (leet("summary", file)["config"]["lr"], []))[1]
        points += [(row["_step"], row["val_top1"]) for row in leet("history", file)["rows"]]
    return runs.values()


def leet(what, file):
    command = [sys.executable, "-m", "wandb", "leet", what, "--keys", "val_top1", file]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("read", [tensorboard, mlflow, wandb])
def test_each_trial_is_a_run_and_a_second_export_adds_only_what_is_new(tmp_path, read):
    trials = [
        MadeUp({"lr": 1}, [5, 6]),
        MadeUp({"lr": 2}, [1, 2], "running"),
        MadeUp({"lr": 3}, [], "pending"),
    ]
    running = write_run(tmp_path / "out", trials, ending=None)[1]

    def export():
        return tune("export", tmp_path / "out", "--format", read.__name__, "-o", tmp_path / "there").stderr

    assert "Added 3 points to 2 runs" in export()
    with (running / "attempt-1" / "metrics.jsonl").open("a") as file:
        file.write('{"epoch": 3, "val_top1": 3}\n{"epoch": 4, "val_top1": 4}\n')
    assert "Added 2 points to 1 run" in export()
    assert sorted(read(tmp_path / "there")) == [(1, [(1, 5), (2, 6)]), (2, [(1, 1), (2, 2), (3, 3)])]


def test_two_trackers_in_one_folder_each_get_everything(tmp_path):
    write_run(tmp_path / "out", [MadeUp({"lr": 1}, [5, 6])])
    for kind in ("tensorboard", "mlflow"):
        assert (
            "Added 2 points" in tune("export", "./out", "--format", kind, "-o", "there", cwd=tmp_path).stderr
        )


def test_a_trial_that_went_back_is_sent_anew(tmp_path):
    [running] = write_run(tmp_path / "out", [MadeUp({"lr": 2}, [1, 2, 3], "running")], ending=None)
    tune("export", "./out", "--format", "tensorboard", cwd=tmp_path)
    (running / "attempt-1" / "metrics.jsonl").write_text(
        "".join(f'{{"epoch": {n}, "val_top1": 7}}\n' for n in (1, 2, 3))
    )
    tune("export", "./out", "--format", "tensorboard", cwd=tmp_path)
    assert list(tensorboard(tmp_path / "tensorboard-runs")) == [(2, [(1, 7), (2, 7)])]
    assert "Added 0 points" in tune("export", "./out", "--format", "tensorboard", cwd=tmp_path).stderr


def test_following_goes_on_to_the_end_of_the_sweep(tmp_path, request):
    project = Project(tmp_path)
    request.addfinalizer(project.close)
    project.entry(lr=[1, 2], pace=0.5)
    project.submit()
    project.tune("export", "mine", "--format", "tensorboard", "--follow")
    assert sorted((lr, len(points)) for lr, points in tensorboard(project.root / "tensorboard-runs")) == [
        (1, 3),
        (2, 3),
    ]
