"""Stopping rules, budgets, lengths and confirmation, on histories written by hand."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.simulated_workers import HOURS_PER_EPOCH, Simulation, make_sweep
from tuner.search.budget import forecast, most_cost
from tuner.search.confirm import confirmations
from tuner.search.domain import Span
from tuner.search.history import New, Run, TrialView
from tuner.search.lengths import Lengths
from tuner.search.policy import Policy
from tuner.search.study import Study
from tuner.space.sweep import Confirm, Range


def trial(name, values, state="paused", *, hours=None, **params):
    params = {"epoch": 9, "lr": ord(name) / 1000, "decay": 0} | params
    return TrialView(name, params, state, list(enumerate(values, 1)), hours or float(len(values)))


def test_asha_pauses_then_promotes_one_in_three():
    policy = Policy(make_sweep("random", "asha", epoch=9, trials=99), 2)
    a, b, c = trial("a", [50]), trial("b", [40]), trial("c", [30], "running")
    assert policy.review([replace(a, state="running")], "a") == "pause"
    assert isinstance(policy.next_step([a, b]), New)
    assert policy.review([a, b, c], "c") == "pause"
    assert policy.next_step([a, b, replace(c, state="paused")]) == Run("a")
    assert policy.review([a, b, trial("c", [60], "running")], "c") == "go"


def test_a_trial_that_overshot_its_rung_is_judged_at_the_rung():
    policy = Policy(make_sweep("random", "asha", epoch=9, trials=99), 2)
    late = trial("c", [30, 99], "running")
    assert policy.is_due(late, 0) and not policy.is_due(late, 1)
    assert policy.review([trial("a", [50]), trial("b", [40]), late], "c") == "pause"


@pytest.mark.parametrize("how", [("random", "asha"), ("random", "best_curve"), ("auto", "none")])
def test_nothing_is_held_back_within_its_grace(how):
    done = Simulation(make_sweep(*how, trials=14, grace=5)).run()
    assert min(len(each.curve) for each in done.history) == 5


@pytest.mark.parametrize(
    ("values", "verdict"), [([1], "go"), ([1, 18.5], "go"), ([1, 17.5], "stop"), ([1, 29, 3], "go")]
)
def test_best_curve_stops_beyond_the_margin(values, verdict):
    policy = Policy(make_sweep("random", "best_curve", epoch=9, trials=9, grace=2, margin=2), 2)
    best = trial("a", range(10, 100, 10), "completed")
    assert policy.review([best, trial("b", values, "running")], "b") == verdict


def test_asha_and_auto_promote_and_cost_far_less_than_training_everything():
    for how in [("grid", "asha"), ("auto", "none")]:
        runs = [Simulation(make_sweep(*how, trials=30, seed=seed)).run() for seed in range(3)]
        assert sum(done.promotions for done in runs) > 0
        assert max(done.spent for done in runs) < 0.6 * 30 * 27 * HOURS_PER_EPOCH


def test_repeats_use_fresh_seeds_and_rank_swept_seeds_by_their_mean():
    history = [
        trial("a", [90], "completed", lr=1, seed=1),
        trial("b", [50], "completed", lr=1, seed=1001),
        trial("c", [80], "completed", lr=2, seed=1),
        trial("d", [99], "stopped", lr=3, seed=1),
    ]
    repeats = confirmations(make_sweep(confirm=Confirm(1, 2)), history)
    assert [(each.confirms, each.params["seed"]) for each in repeats] == [("c", 1002), ("c", 1003)]
    history.append(TrialView("e", repeats[0].params, "running", confirms="c"))
    assert confirmations(make_sweep(confirm=Confirm(1, 2)), history) == repeats[1:]


def test_the_most_a_sweep_can_cost():
    assert most_cost(make_sweep(trials=10)) is None
    assert most_cost(make_sweep(trials=10, confirm=Confirm(2, 3)), 2) == 32
    assert most_cost(make_sweep(trials=10, gpu_hours=7), 2) == 7
    assert most_cost(make_sweep("grid"), 2) == 60


def test_the_forecast_counts_what_is_left_and_respects_the_budget():
    sweep = make_sweep("random", epoch=9, trials=5, confirm=Confirm(1, 2))
    history = [trial("a", [1] * 9, "completed"), trial("b", [0] * 4, "running")]
    assert forecast(sweep, []) is None
    assert forecast(sweep, history) == pytest.approx(5 + 3 * 9 + 2 * 9)
    assert forecast(replace(sweep, search=replace(sweep.search, gpu_hours=20)), history) == 7


def test_start_up_time_is_told_from_training_time():
    history = [trial(name, [1], hours=6) for name in "abcd"] + [trial("e", [2] * 9, "completed", hours=14)]
    study = Study(make_sweep(epoch=9), history)
    assert study.start_up_epochs == pytest.approx(5)
    assert study.hours_to_finish(history[0]) == pytest.approx(5 + 8)


def test_a_length_that_no_key_names_is_learned():
    sweep = make_sweep(epoch=None, ranges={key: Range(1, 64, integer=True) for key in ("passes", "batch")})
    history = [
        TrialView(str(batch), {"passes": passes, "batch": batch}, "completed", [(640 * passes // batch, 1.0)])
        for passes, batch in [(1, 16), (4, 32), (2, 64), (3, 20)]
    ]
    assert Lengths(sweep, history).planned({"passes": 4, "batch": 16}) == pytest.approx(160, rel=0.05)


def test_another_sweep_teaches_only_where_its_fixed_values_agree():
    same, shorter = (replace(trial("a", [1], "completed", epoch=n), own=False) for n in (9, 3))
    assert Study(make_sweep(epoch=9), [same, shorter]).observed == [same]


@pytest.mark.parametrize(
    "bounds", [Range(1, 4, integer=True), Range(16, 512, log=True, integer=True), Range(0.999, 0.9999)]
)
def test_a_range_reaches_both_ends_and_finds_its_values_again(bounds):
    span = Span("x", bounds)
    values = [span.at(position / 50)["x"] for position in range(51)]
    assert (values[0], values[-1]) == (bounds.low, bounds.high)
    assert len(set(values)) >= min(span.count or 40, 40)
    assert [span.at(span.locate({"x": value}))["x"] for value in values] == values


def test_random_covers_a_range_evenly():
    done = Simulation(make_sweep("random", epoch=1, trials=16)).run()
    assert len({int(each.params["decay"] * 8) for each in done.history}) == 8


def test_counting_what_could_start_does_not_load_the_sobol_sequence():
    script = """
import sys
from tests.support.simulated_workers import make_sweep
from tuner.search.policy import Policy
assert Policy(make_sweep("random", trials=9), 4).demand([]) == 9
assert "scipy.stats" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_policy_imports_lightly_and_auto_needs_neither_optuna_nor_threads():
    script = """
import os, sys
from tests.support.simulated_workers import Simulation, make_sweep
assert not {"numpy", "scipy", "optuna"} & set(sys.modules)
Simulation(make_sweep(epoch=3, trials=9)).run()
assert "optuna" not in sys.modules and "OPENBLAS_NUM_THREADS" not in os.environ
assert len(os.listdir("/proc/self/task")) == 1
"""
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
