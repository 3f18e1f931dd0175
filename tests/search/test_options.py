"""Cases, conditions, requirements, trade-offs, what is known beforehand, and budgets that hold."""

import math
import random
import statistics
from dataclasses import replace

import pytest

from tests.support.simulated_workers import HOURS_PER_EPOCH, Simulation, make_sweep, quality, toy_program
from tuner.search import earlier, pareto
from tuner.search.history import TrialView
from tuner.search.policy import Policy
from tuner.search.stages import promoted
from tuner.space.program import ProgramSpec, ProgressSpec
from tuner.space.sweep import METHODS, Confirm, EarlierSweep, EarlierTrial, Range, Then, TradeOff

SAMPLED = [name for name, method in METHODS.items() if not method.is_exhaustive]
TRAINING = 27 * HOURS_PER_EPOCH


def completed(done):
    return [trial for trial in done.searched if trial.state == "completed"]


def best(trials):
    return max(trials, key=lambda trial: trial.curve[-1][1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_no_point_lies_outside_its_case_or_against_a_condition(file, method, seed):
    draw = random.Random(seed)
    spans = {name: sorted(draw.sample(range(1, 30), 2)) for name in ("a", "b", "extra")}
    ranges = {name: {"low": low, "high": high, "step": 1} for name, (low, high) in spans.items()}
    inner = [{"deep": False}, {"deep": True, "extra": ranges["extra"]}]
    cases = [{"kind": "a", "n": ranges["a"]}, {"kind": "b", "n": ranges["b"], "cases": inner}]
    limit = 2 * min(spans["a"][1], spans["b"][1])
    search = {"method": method, "trials": 24, "seed": seed, "where": [f"n * m <= {limit}", "extra % 3 != 0"]}
    sweep = file.load({"command": ["t"], "epoch": 3, "m": [1, 2, 4], "cases": cases, "search": search})
    tried = [
        trial.params for trial in Simulation(sweep, lambda params, epoch: params["n"] * epoch).run().searched
    ]
    assert len(tried) > 5
    for params in tried:
        low, high = spans[params["kind"]]
        assert low <= params["n"] <= high and params["n"] * params["m"] <= limit
        assert ("deep" in params) == (params["kind"] == "b") and ("extra" in params) == params.get(
            "deep", False
        )
        assert "extra" not in params or (
            params["extra"] % 3 and spans["extra"][0] <= params["extra"] <= spans["extra"][1]
        )


def speed(params):
    return {"speed": 1000 * 8 ** params["decay"]}


@pytest.mark.parametrize("how", [("auto",), ("tpe", "asha"), ("random", "asha")])
def test_a_search_learns_where_a_requirement_is_met_and_confirms_only_those(how):
    sweep = make_sweep(*how, trials=40, require=["speed >= 4000"], confirm=Confirm(2, 2))
    done = Simulation(sweep, numbers=speed).run()
    assert sum(trial.params["decay"] >= 2 / 3 for trial in done.searched[10:]) >= 22
    repeats = [trial for trial in done.history if trial.confirms]
    assert len(repeats) == 4 and all(trial.params["decay"] >= 2 / 3 for trial in repeats)
    assert sum(trial.params["decay"] < 2 / 3 for trial in completed(done)) <= 1


def test_a_required_accuracy_is_not_held_against_a_first_epoch():
    def accuracy(params, epoch):
        return {"val_top5": toy_program(params, epoch)}

    done = Simulation(make_sweep(trials=20, require=["val_top5 >= 85"]), numbers_at=accuracy).run()
    assert best(completed(done)).numbers["val_top5"] >= 85


def test_a_trade_off_spreads_the_finished_trials_along_the_front():
    def volume(**search):
        found = []
        for seed in range(3):
            done = Simulation(make_sweep(gpu_hours=15 * TRAINING, seed=seed, **search), numbers=speed).run()
            pairs = [
                (trial.curve[-1][1], math.log(speed(trial.params)["speed"])) for trial in completed(done)
            ]
            found.append(pareto.hypervolume(pairs, (70, math.log(1000))))
        return statistics.fmean(found)

    assert volume(trade_off=TradeOff("speed", "max")) > 1.2 * volume()


@pytest.mark.parametrize("seed", range(20))
def test_layers_are_those_of_the_definition(seed):
    draw = random.Random(seed)
    points = {name: (draw.randrange(5), draw.randrange(5)) for name in range(15)}
    left = dict(points)
    for layer in pareto.layers(points):
        unbeaten = [
            n
            for n, p in left.items()
            if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in left.values())
        ]
        assert sorted(layer) == sorted(pareto.spread(layer)) == unbeaten
        left = {name: point for name, point in left.items() if name not in layer}
    assert not left


@pytest.mark.parametrize("method", METHODS)
def test_the_baseline_is_trained_first_and_confirmed_although_it_is_bad_and_outside(method):
    recipe = {"lr": 5, "decay": 0}
    done = Simulation(make_sweep(method, "asha", trials=12, baseline=recipe, confirm=Confirm(1, 2))).run()
    own = [trial for trial in done.history if trial.params["lr"] == 5]
    assert [trial.state for trial in own] == ["completed"] * 3


def test_an_earlier_sweep_of_another_metric_and_space_guides_the_first_trials():
    theirs = make_sweep("random", trials=24, goal="min", epoch=9, ranges={"lr": Range(1e-5, 3, log=True)})
    before = Simulation(theirs, lambda params, epoch: 100 - toy_program(params, epoch)).run()

    sweep = make_sweep(trials=8)
    sweep = replace(sweep, earlier=[earlier.summarise("before", theirs, before.history, sweep)])
    rates = [trial.params["lr"] for trial in Simulation(sweep).run().searched]
    assert all(0.01 < rate < 0.1 for rate in rates[:2])


def test_a_misleading_earlier_sweep_costs_two_starts():
    sweep = make_sweep(epoch=9, trials=24)
    worst = [EarlierTrial({"lr": 1e-4 * 1.1**place, "decay": 1}) for place in range(24)]
    done = Simulation(replace(sweep, earlier=[EarlierSweep("before", worst)])).run()
    assert [n for n, trial in enumerate(done.searched) if trial.params["decay"] == 1][:3] == [0, 1]
    assert max(quality(trial.params) for trial in completed(done)) > 89


@pytest.mark.parametrize("how", [("auto",), ("random", "asha"), ("tpe", "none"), ("grid", "none")])
@pytest.mark.parametrize(
    ("workers", "trainings", "confirm"), [(16, 8, None), (32, 20, Confirm(2, 2)), (64, 3, None)]
)
def test_however_many_workers_the_leaders_end_the_repeats_are_done_and_the_hours_hold(
    how, workers, trainings, confirm
):
    sweep = make_sweep(*how, gpu_hours=trainings * TRAINING, confirm=confirm)
    done = Simulation(sweep, workers=workers).run()
    assert done.spent <= trainings * TRAINING and completed(done)
    assert [trial.state for trial in done.history if trial.confirms] == ["completed"] * (4 if confirm else 0)
    shortfall = Policy(sweep, workers).shortfall(done.history)
    if how[0] == "grid":  # it promises every point, and has more than these hours train
        assert "of the grid's trials unfinished" in shortfall
    else:
        assert shortfall == ""


def test_the_first_stage_leaves_the_second_its_hours_and_finishes_as_many_as_it_promotes():
    sweep = make_sweep(epoch=9, gpu_hours=12 * TRAINING, then=Then(3, {"epoch": 27}), confirm=Confirm(1, 2))
    done = Simulation(sweep).run()
    assert 3 * TRAINING < done.spent <= 7 * TRAINING and not any(trial.confirms for trial in done.history)
    chosen = promoted(sweep, done.history, 3, {})
    assert len(chosen) == 3 and chosen[0].params == best(completed(done)).params


@pytest.mark.parametrize("how", [("auto",), ("random", "asha"), ("random", "best_curve")])
@pytest.mark.parametrize(("end", "key"), [(1, "epoch"), (10_000, "step")])
def test_a_bad_trial_is_held_back_within_an_epoch_or_between_steps(how, end, key):
    sweep = replace(
        make_sweep(*how, epoch=None, trials=99), program=ProgramSpec(progress=ProgressSpec(key, end))
    )

    def trial(number, points, state):
        params = {"lr": 10 ** (-number / 9), "decay": 0.3}
        return TrialView(
            str(number), params, state, [(end * n / 40, 50 - number + n) for n in range(1, points + 1)], 1
        )

    bad = trial(30, 14, "running")
    policy, history = Policy(sweep, 4), [*(trial(number, 40, "completed") for number in range(7)), bad]
    policy.demand(history)
    assert policy.is_due(bad, 0) and policy.review(history, "30") != "go"
