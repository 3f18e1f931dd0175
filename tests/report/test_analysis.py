import math
import random

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.report.analysis.costs import spending, unit_of
from tuner.report.analysis.ranking import rank
from tuner.report.analysis.studies import studies, thinned
from tuner.report.load.folders import open_folders
from tuner.report.load.results import collect
from tuner.space.sweep import SearchSpec


def study_of(runs, trials, **options):
    write_run(runs / "out", trials, **options)
    return studies(rank(collect(open_folders(["out"]))))[0]


def test_importance_finds_what_matters_and_not_what_goes_with_it(runs):
    draw = random.Random(0)
    rates = [10 ** draw.uniform(-3, 0) for _ in range(120)]
    trials = [
        MadeUp({"noise": draw.random(), "follower": lr * draw.uniform(0.2, 5), "lr": lr}, [math.log(lr)])
        for lr in rates
    ]
    shares = {axis.key: axis.importance for axis in study_of(runs, trials).axes}
    assert shares["lr"] > 0.9 and shares["follower"] < 0.05 and shares["noise"] < 0.05


def test_keys_that_always_go_together_share_their_importance(runs):
    trials = [
        MadeUp({"lr": n, "batch": 64 * n, "seed": seed}, [10 * n + seed])
        for n in (1, 2, 3)
        for seed in (0, 1, 2)
    ]
    shares = {axis.key: axis.importance for axis in study_of(runs, trials).axes}
    assert shares["lr"] == shares["batch"] > 0.8 > shares["seed"] > 0


def test_two_trials_give_no_importance(runs):
    assert study_of(runs, [MadeUp({"lr": 1}, [1]), MadeUp({"lr": 2}, [2])]).axes[0].importance is None


def test_the_heat_map_holds_each_cells_best(runs):
    trials = [
        MadeUp({"a": a, "b": b, "seed": s}, [100 * a + 10 * b + s])
        for a in (1, 2)
        for b in (1, 2)
        for s in (0, 1)
    ]
    trials[-2:] = [MadeUp({"a": 2, "b": 2, "seed": 0}, [0, math.nan], "diverged")]
    heat = study_of(runs, trials, search=SearchSpec(goal="min")).heat_maps[0]
    assert (heat.across, heat.down, heat.best) == ("a", "b", [[110, 210], [120, None]])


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


def test_a_thinned_curve_keeps_its_ends_and_its_best():
    curve = [(epoch, 0.0) for epoch in range(1, 1001)]
    kept = [epoch for epoch, _ in thinned(curve, 333)]
    assert len(kept) < 60 and {1, 333, 1000} <= set(kept)
