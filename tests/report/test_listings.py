"""What the listings have in common: help, scales, progress and folders that cannot be read."""

import os
from contextlib import contextmanager

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.common.errors import UserError
from tuner.report.load.folders import open_folders
from tuner.space.entries.load import entry_names
from tuner.space.sweep import SearchSpec


def test_a_curve_looks_the_same_in_every_table(run, runs):
    curves = {1: [60, 70, 80, 90], 2: [50, 60, 65, 70], 3: [10, 11, 12, 13]}
    write_run(runs / "a", [MadeUp({"lr": lr}, values) for lr, values in curves.items()], fixed={"epoch": 4})
    listings = [
        run("status", "a"),
        run("best", "a"),
        run("best", "a", "--top", 2),
        run("worst", "a", "--top", 2),
    ]
    drawn = {line.split()[-1] for text in listings for line in text.splitlines() if " 70.00 " in line}
    assert drawn == {"▅▅▆▆"}


def test_a_cancelled_sweep_counts_the_epochs_that_it_trained(run, runs):
    trials = [MadeUp({"lr": 1}, [10, 20], "paused"), MadeUp({"lr": 2}, [], "pending")]
    write_run(runs / "a", trials, fixed={"epoch": 4}, ending="cancelled")
    assert "cancelled, 25%" in run("status", "a")


@pytest.mark.parametrize(("metric", "is_capped"), [("val_top1", True), ("accuracy", True), ("reward", False)])
def test_the_interval_of_a_percentage_ends_at_100(run, runs, metric, is_capped):
    trials = [MadeUp({"lr": 1, "seed": 0}, [100])]
    trials += [MadeUp({"lr": 1, "seed": seed}, [value], confirms=0) for seed, value in [(1, 99), (2, 100)]]
    write_run(runs / "a", trials, search=SearchSpec(metric=metric))
    (row,) = run("best", "a", "--json")
    assert (row["low"], row["high"]) == pytest.approx((93.147, 100 if is_capped else 105.853), abs=1e-3)
    assert "±6.35" in run("best", "a")


@contextmanager
def shut_out_of(folder):
    """Root may read anything, so it steps aside."""
    user = os.geteuid()
    folder.chmod(0)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o700)


@pytest.mark.parametrize("read", [lambda out: open_folders([out]), lambda out: entry_names(out / "p.json")])
def test_a_folder_of_someone_elses_is_refused_by_name(runs, read):
    write_run(runs / "theirs", [MadeUp({"lr": 1}, [1])])
    with shut_out_of(runs / "theirs"), pytest.raises(UserError, match=r"theirs.*[Pp]ermission denied"):
        read(runs / "theirs")


def test_a_copy_that_was_cut_short_is_refused_by_name(run, runs):
    write_run(runs / "copied", [MadeUp({"lr": 1}, [1])])
    next(runs.glob("copied/sweeps/*/version-1/version.json")).write_text('{"num')
    with pytest.raises(UserError, match=r"copied.*damaged"):
        run("status", "copied")
