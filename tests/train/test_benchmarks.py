"""The benchmarks still run, at a size that measures nothing."""

import json
import subprocess
import sys

import pytest

from tests.support.trainer import ROOT, write_photos


def run(name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments), "--device", "cpu", "--json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_train(tmp_path):
    rows = run("train", write_photos(tmp_path), "--cases", "smallnet:2", "--cores", 1, "--seconds", 0.01)
    assert [row["pipeline"] for row in rows] == ["fake", "stock", "timm_style", "folder", "packed"]
    expected = rows[-1]["images_per_second"] / rows[1]["images_per_second"]
    assert rows[-1]["over_stock"] == pytest.approx(expected, rel=0.2)


def test_sweep(tmp_path):
    stock, ours = run("sweep", write_photos(tmp_path), "--trials", 1, "--images", 64, "--cores", 1)
    assert ours["ratio"] == pytest.approx(stock["seconds"] / ours["seconds"], rel=0.2)
