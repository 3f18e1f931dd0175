import statistics

import numpy as np
import pytest

from tests.support.simulated_workers import Simulation, make_sweep, quality, toy_program
from tuner.search.auto.model import Model, is_random
from tuner.search.domain import Domain
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.search.study import Study
from tuner.space.sweep import Confirm, Range

LR = Range(1e-4, 1, log=True)


def winner(done):
    return max((t for t in done.history if t.state == "completed"), key=lambda t: t.curve[-1][1]).params


def test_regularisation_that_starts_badly_and_ends_best_is_found():
    def program(params, epoch):
        return quality({"lr": params["lr"]}) * (1 - 0.5 / epoch) + 12 * params["decay"] * (epoch - 4) / (
            epoch + 3
        )

    def decays(*how):
        runs = (Simulation(make_sweep(*how, gpu_hours=30, seed=seed), program).run() for seed in range(8))
        return statistics.fmean(winner(done)["decay"] for done in runs)

    assert decays("random", "asha") < 0.7 < 0.8 < decays("auto")


def test_proposals_that_start_fast_leave_room_for_random_trials_that_start_slowly():
    def trial(number):
        is_drawn = number < 8 or is_random(number)
        params = {"epoch": 27, "lr": (1e-4 if is_drawn else 0.1) * 1.05**number, "decay": 0.5}
        return TrialView(str(number), params, "paused", [(1, 50 * (not is_drawn) + number / 10)], 0.1)

    sweep, history = make_sweep(trials=99), [trial(number) for number in range(40)]
    going_on = Model(sweep, Domain(sweep)).going_on(Study(sweep, history), history)
    slow = [each.id for each in going_on if each.curve[0][1] < 50]
    assert slow == ["38", "35", "32", "28", "25", "22"] and len(going_on) == 16


@pytest.mark.parametrize("how", [("auto",), ("random", "asha"), ("tpe", "none")])
@pytest.mark.parametrize(("judge", "is_spiky"), [("best", True), ("last", False), ("tail", False)])
def test_the_search_trains_and_confirms_what_the_judge_favours(how, judge, is_spiky):
    def program(params, epoch):
        return params["lr"] + ((500 if epoch == 1 else 20) if params["spiky"] else 400)

    space = {"ranges": {"lr": LR}, "choices": {"spiky": [False, True]}}
    sweep = make_sweep(*how, epoch=9, trials=8, grace=3, judge=judge, confirm=Confirm(1, 1), **space)
    [repeat] = [trial for trial in Simulation(sweep, program).run().history if trial.confirms]
    assert repeat.params["spiky"] == is_spiky


def test_it_finds_the_best_category_and_its_own_best_rate():
    def program(params, epoch):
        shift, bonus = {"sgd": (1, 0), "adam": (30, 5), "lion": (100, -5)}[params["kind"]]
        return toy_program({"lr": params["lr"] * shift}, epoch) + bonus

    sweep = make_sweep(epoch=9, trials=30, ranges={"lr": LR}, choices={"kind": ["sgd", "adam", "lion"]})
    best = winner(Simulation(sweep, program).run())
    assert best["kind"] == "adam" and 0.0005 < best["lr"] < 0.002


def test_proposals_do_not_pile_up_where_the_best_lies_on_an_edge():
    for seed in range(3):
        sweep = make_sweep(epoch=9, trials=10, ranges={"lr": Range(1e-5, 0.01, log=True)}, seed=seed)
        rates = sorted(trial.params["lr"] for trial in Simulation(sweep, workers=2).run().history)
        assert rates[-1] > 0.007
        assert rates[-1] / rates[-3] > 1.25


def test_an_earlier_sweep_guides_the_very_first_proposal():
    earlier = Simulation(make_sweep("random", trials=24)).run().history
    history = [TrialView(t.id, t.params, t.state, t.curve, own=False) for t in earlier]
    steps = [Policy(make_sweep(trials=9, seed=seed), 1).next_step(history) for seed in range(5)]
    assert statistics.median(quality(step.params) for step in steps) > 89


@pytest.mark.parametrize("method", ["auto", "tpe"])
def test_a_thousand_trials_still_give_a_good_fresh_proposal(method):
    draw = np.random.default_rng(0)
    history = []
    for number in range(1001):
        params = {"epoch": 9, "lr": 10 ** draw.uniform(-4, 0), "decay": draw.random()}
        curve = [(epoch, toy_program(params, epoch)) for epoch in range(1, 10)]
        history.append(TrialView(str(number), params, "completed", curve, 1.0))
    step = Policy(make_sweep(method, epoch=9, trials=2000), 4).next_step(history)
    assert isinstance(step, New) and quality(step.params) > 87
