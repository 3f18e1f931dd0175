"""The benchmarks still run, at a size that measures nothing."""

import json
import subprocess
import sys

import pytest

from benchmarks import gpu
from tests.support.trainer import ROOT, write_photos


def run(name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_train_as_a_stage_that_fails_midway_and_keeps_its_rows(tmp_path, monkeypatch):
    arguments = "train DIR --cases smallnet:2 nonesuch:2 --cores 1 --seconds 0.01"
    monkeypatch.setitem(gpu.STAGES, "train", (0, arguments))
    stage = gpu.run_stage("train", str(write_photos(tmp_path)), "cpu", 500)
    rows = stage["rows"]
    assert stage["outcome"] == "failed"
    assert [row["pipeline"] for row in rows] == ["fake", "stock", "timm_style", "folder", "packed"]
    expected = rows[-1]["images_per_second"] / rows[1]["images_per_second"]
    assert rows[-1]["over_stock"] == pytest.approx(expected, rel=0.2)


def test_sweep(tmp_path):
    stock, ours = run("sweep", write_photos(tmp_path), "--trials", 1, "--images", 64, "--cores", 1)
    assert ours["ratio"] == pytest.approx(stock["seconds"] / ours["seconds"], rel=0.2)
