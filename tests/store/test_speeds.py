"""Speeds are compared only within one type of GPU."""

import json
import shutil

import pytest

from tuner.search.requirements import may_be_a_speed
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.live import LiveSweep


@pytest.mark.parametrize(
    ("name", "expected"),
    [("images_per_second", True), ("latency_ms", True), ("parameters", False), ("val_loss", False)],
)
def test_what_may_be_a_speed(name, expected):
    assert may_be_a_speed(name) == expected


def test_a_speed_from_another_gpu_meets_no_requirement(project):
    program = (
        (project.root / "train.py").read_text().replace('{"epoch": epoch}', '{"epoch": epoch, "fps": 9}')
    )
    (project.root / "train.py").write_text(program)
    project.entry(x=[0.1, 0.5], epoch=1, search={"require": ["fps > 5"]}, resources={"parallel": 1})
    project.run()
    assert project.json("best", "mine")[0]["params"]["x"] == 0.5
    shutil.rmtree(project.out / "sweeps/mine/index")
    for trial, gpu in zip(project.trials(), ["v100", "h100"], strict=True):
        file = project.out / trial.id / "attempt-1" / "end.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"gpu": gpu}))
    assert project.json("best", "mine")[0]["params"]["x"] == 0.1
    assert "Only on v100 does fps count" in " ".join(project.tune("status", "mine").stdout.split())
    live = LiveSweep(SweepFolder.named(project.out, "mine"))
    live.refresh()
    assert [view.numbers for view in live.history(frozenset())] == [{"fps": 9}, {}]
