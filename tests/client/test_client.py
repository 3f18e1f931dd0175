"""The client, its callbacks on real ranks, and functions as programs."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tuner
from tests.support.manual import OFFLINE, PYTHON, ROOT, run_python, undisturbed, with_scripts
from tests.support.project import assert_whole
from tuner import client
from tuner.programs.function.naming import named
from tuner.store.trials.trial import Trial


def test_outside_a_sweep_it_does_nothing_and_needs_only_the_standard_library(tmp_path):
    code = (
        "from tuner import client as c; print(c.params(), c.report(a=1), c.should_stop(), c.checkpoint_dir())"
    )
    command = [sys.executable, "-S", "-c", code]
    done = subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr, os.listdir(tmp_path)) == ("{} None False None\n", "", [])  # noqa: PTH208


def test_only_rank_0_reports(tmp_path, monkeypatch):
    import numpy as np

    monkeypatch.setenv("TUNE_METRICS", str(tmp_path / "m"))
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        client.report({"val/loss": np.float32(0.5)}, epoch=np.int64(2))
    assert (tmp_path / "m").read_text() == '{"val/loss": 0.5, "epoch": 2}\n'


def test_the_manuals_client_runs_in_a_python_without_tune(project):
    (project.root / "mine.py").write_text(PYTHON[0])
    command = [sys.executable, "-S", "mine.py"]
    project.entries(mine={"command": command, "lr": [1, 2], "search": {"metric": "val_loss"}})
    assert "nothing passes it" not in project.run(env={"PYTHONPATH": ""}).stderr
    assert [trial.curve[-1] for trial in project.trials()] == [(3, 1 / 3), (3, 2 / 3)]


@pytest.mark.parametrize("name", ["plain", "config"])
def test_the_manuals_first_entries(project, name):
    with_scripts(project, name, **({"lr": 0.03} if name == "plain" else {}))
    project.run()
    trials = project.trials()
    assert_whole(trials, 3)
    for trial, curve in zip(trials, undisturbed(project, trials, 3), strict=True):
        assert [value for _, value in trial.curve] == pytest.approx(curve, abs=1e-5)
    assert "lr: 0.01" in (project.root / "conf" / "config.yaml").read_text()


LIGHTNING = """
import lightning, with_lightning
from tuner.client.lightning import TuneCallback
trainer = lightning.Trainer(max_epochs=12, devices=2, strategy="ddp", callbacks=[TuneCallback()])
trainer.fit(with_lightning.Regression())
"""


@pytest.mark.parametrize("library", ["lightning", "transformers"])
def test_a_callback_stops_two_ranks_together_and_they_continue(project, library):
    changes = {
        "learning_rate": 0.05,
        "use_cpu": True,
        "ddp_backend": "gloo",
        "search": {"metric": "eval_loss"},
    }
    if library == "lightning":
        changes = {"command": ["python", "ours.py"], "program": {}, "search": {"metric": "val_loss"}}
    with_scripts(project, "transformers", **{"learning_rate": 1} | changes, epoch=12, resources={"gpus": 2})
    (project.root / "ours.py").write_text(LIGHTNING)
    project.submit()
    project.until(lambda: any(trial.curve or trial.state == "failed" for trial in project.trials()))
    project.ask_to_cancel()
    # The worker would pass that on within seconds, but these epochs take less.
    Trial(project.out / project.trials()[0].id).all_attempts()[0].stop_file.touch()
    [before] = project.wait().trials
    assert before.state == "cancelled" and before.epochs < 12, project.logs()
    project.tune("resume", "mine")
    [trial] = project.wait().trials
    assert_whole([trial], 12)
    assert trial.curve[: len(before.curve)] == before.curve and not trial.note
    values = [value for _, value in trial.curve]
    assert values == sorted(values, reverse=True)
    second = Trial(project.out / trial.id).all_attempts()[1]
    assert json.loads(second.metrics_file.read_text().splitlines()[0])["epoch"] > before.curve[-1][0]


@pytest.fixture
def notebook(project):
    """Runs code as a notebook does: in a __main__ that has no file."""
    project.env |= OFFLINE
    (project.root / "tune.json").write_text('{"cluster": "bench"}')
    (project.config / "profiles" / "workstation.json").write_text('{"fake_gpus": true}')
    return lambda code: run_python(project, code)


def test_the_manuals_function_from_a_notebook(project, notebook):
    changed = """
def train(lr, epoch):
    yield from [1 - lr] * epoch
tuner.wait(tuner.submit(train, space=space, search={"metric": "loss", "goal": "min"}, out="mine").folder)
print(list(tuner.trials("mine")["value"]))
"""
    printed = notebook(PYTHON[1] + changed).splitlines()
    assert printed[1].split()[1] == "0.03"
    assert printed[-1] == "[0.9, 0.97, 0.99]", "the earlier function's better results are set apart"
    assert_whole(project.trials(), 3)


@pytest.mark.parametrize(
    "setting",
    ["cfg = SimpleNamespace(rate={})", "class cfg: rate = {}", "cfg = Settings({})", "cfg = Path('v{}')"],
)
def test_a_function_with_other_settings_is_another_function(setting, tmp_path):
    def reference(value):
        cell = {"__name__": "__main__", "SimpleNamespace": SimpleNamespace, "Path": Path}
        exec("class Settings:\n    def __init__(self, rate): self.rate = rate", cell)
        exec(setting.format(value) + "\ndef train(): return cfg", cell)
        return named(cell["train"], tmp_path).reference

    assert reference(1) == reference(1) != reference(2)


SAVES = """
import time
from tuner import client

def fit(x, saves_first):
    file = client.checkpoint_dir() / "done"
    file.with_name("settings.json").write_text(str(x))
    for epoch in range(int(file.read_text()) + 1 if file.exists() else 1, 16):
        time.sleep(0.15)
        if saves_first and epoch % saves_first == 0:
            file.write_text(str(epoch))
        yield {"score": epoch}
        if not saves_first:
            file.write_text(str(epoch))
"""


def test_a_function_that_yields_is_left_where_its_checkpoint_is(project):
    (project.root / "mine.py").write_text(SAVES)
    entry = {"function": "mine:fit", "x": 1, "saves_first": [0, 1, 2], "epoch": 15}
    project.entries(
        mine=entry
        | {"search": {"metric": "score", "goal": "max"}, "resources": {"parallel": 3, "gpus": 0, "cpus": 1}}
    )
    project.submit()
    project.until(lambda: all(trial.curve for trial in project.trials()))
    project.ask_to_cancel()
    project.wait()
    project.tune("resume", "mine")
    for trial in project.wait().trials:
        assert trial.curve == [(epoch, epoch) for epoch in range(1, 16)]


def test_an_image_that_cannot_load_the_function_says_why(project, tmp_path):
    pickle = tmp_path / "function.pickle"
    pickle.write_bytes(b"3.6\n")
    code = "from tuner.client._call import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "m:f", "v", pickle], capture_output=True, text=True)
    assert done.stderr.startswith("Image error: the function was saved by Python 3.6") and done.returncode


def test_an_entry_as_a_dict(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TUNE_CONFIG_DIR", str(project.config))
    command = [sys.executable, "-c", "import sys; print('v', sys.argv[1])", "{lr}"]
    entry = {"command": command, "lr": [0.1, 0.01], "program": {"metrics": {"regex": r"v (?P<v>\S+)"}}}
    sweep = tuner.submit(entry, search={"metric": "v", "goal": "min"}, out="mine", cluster="bench")
    tuner.wait(sweep.folder)
    assert list(tuner.trials(sweep.folder)["value"]) == [0.01, 0.1]

    with pytest.raises(tuner.UserError, match="cannot be called with rate"):
        tuner.submit(lambda lr: lr, space={"rate": [1, 2]}, cluster="bench")
    with (project.root / "train.py").open("a") as log, pytest.raises(tuner.UserError, match="cannot be sent"):
        tuner.submit(lambda lr: log.write(lr), space={"lr": [1, 2]}, cluster="bench")
