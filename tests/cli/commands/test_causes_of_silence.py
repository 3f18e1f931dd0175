"""What stands in for a traceback, or for no word at all."""

from dataclasses import replace

from tests.support.cli import tune
from tests.support.made_up_runs import MadeUp, write_run
from tuner.store.sweeps.folder import SweepFolder


def test_an_idle_sweep_names_the_python_that_is_gone(tmp_path):
    write_run(tmp_path, [MadeUp({"lr": 1}, [], "pending")], ending=None)
    folder = SweepFolder.named(tmp_path, "mine")
    folder.publish(replace(folder.version(), number=2, python="/gone/venv/bin/python"), "", [])
    assert "its jobs start /gone/venv/bin/python, which is gone" in " ".join(
        tune("status", tmp_path).stdout.split()
    )


def test_a_log_that_is_no_text_is_shown_on_any_terminal(tmp_path):
    [trial] = write_run(tmp_path, [MadeUp({"lr": 1}, [1])])
    trial.with_name("mine_77_0.stdout").write_bytes(b"\xff\xfe\x00 \xe2\x94\x81 the end\n")
    assert "the end" in tune("logs", tmp_path, env={"PYTHONIOENCODING": "ascii"}).stdout
