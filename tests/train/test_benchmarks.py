"""The benchmarks still run, at a size that measures nothing, and their sums are right."""

import shutil
from types import SimpleNamespace

import torch

from benchmarks import gpu, sweep, train
from tests.support.images import class_folders
from tests.support.trainer import run_json, shorten_the_loader_benchmark, write_photos


def test_train_as_a_stage_that_fails_midway_and_keeps_its_rows(tmp_path, monkeypatch):
    arguments = "train DIR --cases smallnet:2 nonesuch:2 --cores 1 --seconds 0.01"
    monkeypatch.setitem(gpu.STAGES, "train", (0, arguments))
    stage = gpu.run_stage("train", str(write_photos(tmp_path)), "cpu", 500)
    rows = stage["rows"]
    assert stage["outcome"] == "failed"
    assert [row["pipeline"] for row in rows] == ["fake", "stock", "timm_style", "folder", "packed"]


def test_a_steady_rate_leaves_out_the_start_and_counts_whole_bursts(monkeypatch):
    clock = [0.0]

    def steps():
        """After a slow start, four batches come together every two seconds."""
        clock[0] += 100
        while True:
            clock[0] += 2
            yield from range(4)

    monkeypatch.setattr(train, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    assert train.steady_rate(steps(), 10, torch.device("cpu"), seconds=5, burst=4) == 20


def test_trains_ratios_worked_by_hand():
    rates = {"stock": 100, "timm_style": 250, "packed": 500, "fake": 1000}
    expected = {"over_stock": 5, "over_timm_style": 2, "target": 2, "of_fake": 0.5, "target_of_fake": 0.8}
    assert train.ratios("packed", rates, "cuda", cores=12) == expected


def test_sweep_trains_both_ways(tmp_path):
    arguments = ["--trials", 1, "--images", 64, "--cores", 1, "--device", "cpu"]
    rows = run_json("benchmarks.sweep", write_photos(tmp_path), *arguments)
    assert [row["way"] for row in rows] == ["stock", "together"]
    assert all(row["seconds_in_epochs"] < row["seconds"] for row in rows)


def test_sweeps_ratios_worked_by_hand(tmp_path, monkeypatch):
    clock = [0.0]

    def taking(seconds, in_epochs):
        def run_trials(*_):
            clock[0] += seconds
            return in_epochs

        return run_trials

    monkeypatch.setattr(sweep, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(sweep, "run_stock", taking(90, in_epochs=60))
    monkeypatch.setattr(sweep, "run_together", taking(30, in_epochs=10))
    monkeypatch.setattr(sweep, "use_cores", lambda count: None)
    case = {"device": "cpu", "model": "smallnet", "size": 8, "cores": 1, "trials": 2, "images": 4}
    _, ours = sweep.measure(SimpleNamespace(folder=write_photos(tmp_path), **case))
    assert (ours["way"], ours["ratio"], ours["ratio_in_epochs"]) == ("together", 3, 6)


def test_loader_on_a_folder_with_only_val(tmp_path):
    class_folders(tmp_path)
    shutil.rmtree(tmp_path / "train")
    arguments = [tmp_path, "--seconds", 0, "--cores", 1]
    rows = run_json("benchmarks.loader", *arguments, prepare=shorten_the_loader_benchmark)
    assert [row["pipeline"] for row in rows] == ["stock", "folder", "packed"]
    assert all(row["images_per_second"] > 0 for row in rows)
