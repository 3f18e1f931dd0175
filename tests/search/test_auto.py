import statistics

import numpy as np
import pytest

from tests.support.simulated_workers import Simulation, make_sweep, quality, toy_program
from tuner.search.auto.acquisition import gittins_index
from tuner.search.auto.fitting import Fit
from tuner.search.auto.gaussian_process import Prediction
from tuner.search.auto.stages import CurveCache, StageTable, smoothed
from tuner.search.domain import Domain
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.search.situation import Situation
from tuner.space.sweep import Range

LR = Range(1e-4, 1, log=True)


def winner(done):
    return max((t for t in done.history if t.state == "completed"), key=lambda t: t.curve[-1][1]).params


def table_of(sweep, history):
    cache = CurveCache(Domain(sweep))
    return cache, StageTable(cache, Situation(sweep, history))


def test_the_gradient_of_the_fit_is_right():
    sweep = make_sweep(trials=20, ranges={"lr": LR}, choices={"kind": ["a", "b", "c"]})
    cache, table = table_of(sweep, Simulation(sweep).run().history)
    fit = Fit(table.for_fitting(), cache.features)
    at = np.random.default_rng(0).normal(0, 0.5, len(fit.centre))
    steps = 1e-5 * np.eye(len(at))
    by_differences = [(fit.loss(at + step)[0] - fit.loss(at - step)[0]) / 2e-5 for step in steps]
    assert fit.loss(at)[1] == pytest.approx(by_differences, abs=1e-4)


def test_a_candidate_is_worth_more_when_a_cheap_look_can_settle_it():
    prediction = Prediction(np.array([-1.0, -1.0]), np.ones(2), np.array([[0.9, 1], [0.0, 1]]))
    telling, mute = gittins_index(prediction, 0.0, np.array([[1.0, 27], [1.0, 27]]))
    assert mute == pytest.approx(0.0833 / 27, rel=0.01)  # plain expected improvement for each epoch
    assert telling > 4 * mute


def test_regularisation_that_starts_badly_and_ends_best_is_found():
    def program(params, epoch):
        return quality({"lr": params["lr"]}) * (1 - 0.5 / epoch) + 12 * params["decay"] * (epoch - 4) / (
            epoch + 3
        )

    def decays(*how):
        runs = (Simulation(make_sweep(*how, gpu_hours=30, seed=seed), program).run() for seed in range(3))
        return statistics.fmean(winner(done)["decay"] for done in runs)

    assert decays("random", "asha") < 0.7 < 0.9 < decays("auto")


def test_a_first_look_at_curves_that_have_not_left_the_floor_is_skipped():
    sweep = make_sweep(trials=16)
    slow = Simulation(sweep, lambda params, epoch: quality(params) * (epoch / 27) ** 3).run()
    assert table_of(sweep, slow.history)[1].starts_slowly
    assert min(len(trial.curve) for trial in slow.history[-6:]) >= 3
    assert not table_of(sweep, Simulation(sweep).run().history)[1].starts_slowly


def test_it_finds_the_best_category_and_its_own_best_rate():
    def program(params, epoch):
        shift, bonus = {"sgd": (1, 0), "adam": (30, 5), "lion": (100, -5)}[params["kind"]]
        return toy_program({"lr": params["lr"] * shift}, epoch) + bonus

    sweep = make_sweep(epoch=9, trials=30, ranges={"lr": LR}, choices={"kind": ["sgd", "adam", "lion"]})
    best = winner(Simulation(sweep, program).run())
    assert best["kind"] == "adam" and 0.0005 < best["lr"] < 0.002


def test_a_jittering_curve_is_averaged_and_a_climbing_one_is_not():
    assert smoothed(60, np.array([10, 20, 30, 40, 50, 60.0])) == 60
    assert smoothed(66, np.array([70, 78, 78, 78, 78, 66.0])) == 74
    assert 70 < smoothed(78, np.array([70, 70, 70, 74, 66, 78.0])) < 75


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
    for number in range(1000):
        params = {"epoch": 9, "lr": 10 ** draw.uniform(-4, 0), "decay": draw.random()}
        curve = [(epoch, toy_program(params, epoch)) for epoch in range(1, 10)]
        history.append(TrialView(str(number), params, "completed", curve, 1.0))
    step = Policy(make_sweep(method, epoch=9, trials=2000), 4).next_step(history)
    assert isinstance(step, New) and quality(step.params) > 87
