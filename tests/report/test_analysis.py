import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.report.analysis.costs import spending, unit_of
from tuner.report.analysis.studies import studies, thinned
from tuner.report.load.folders import open_folders
from tuner.report.standings.standings import Standings
from tuner.space.sweep import SearchSpec


def study_of(runs, trials, **options):
    write_run(runs / "out", trials, **options)
    return studies(Standings(open_folders(["out"])))[0]


def test_where_the_hours_went(runs):
    trials = [
        MadeUp({"lr": 1}, [1] * 9, lost_epochs=2),
        MadeUp({"lr": 1, "seed": 1001}, [1] * 9, confirms=0),
        MadeUp({"lr": 2}, [1] * 3, "stopped"),
        MadeUp({"lr": 3}, [1], "failed", "program"),
    ]
    results = study_of(
        runs, trials, gpus=4, fixed={"epoch": 9}, search=SearchSpec(stopping="asha")
    ).group.results
    spent = spending(results, unit_of(results))
    uses = {"completed": 36, "confirmation": 36, "stopped early": 12, "lost to interruptions": 8, "failed": 4}
    assert (dict(spent.uses), spent.total, spent.saved) == (uses, 96, pytest.approx(24))


def test_a_paused_trial_has_saved_nothing_yet_and_says_why_it_waits(run, runs):
    trials = [
        MadeUp({"lr": 1}, [5, 9], "running"),
        MadeUp({"lr": 2}, [3], "paused"),
        MadeUp({"lr": 3}, [1], "stopped"),
    ]
    search = SearchSpec(stopping="asha", gpu_hours=30)
    write_run(runs / "out", trials, fixed={"epoch": 9}, search=search, ending=None)
    status = " ".join(run("status", "out").split())
    assert "Budget 26.0 GPU-hours left Saved about 8.0 GPU-hours, by stopping 1 trial" in status
    assert [
        row["why"] for row in run("status", "out", "--json") if row["state"] in ("paused", "stopped")
    ] == [
        "Paused for other trials: number 2 of the 3 that reached epoch 1, with val_top1 3.000; "
        "it may yet go on.",
        "Stopped by the search: number 3 of the 3 that reached epoch 1, with val_top1 1.000.",
    ]


def test_a_thinned_curve_keeps_its_ends_and_its_best():
    curve = [(epoch, 0.0) for epoch in range(1, 1001)]
    kept = [epoch for epoch, _ in thinned(curve, 333)]
    assert len(kept) < 60 and {1, 333, 1000} <= set(kept)
