"""`search.scales` on made-up losses whose best values are known, and its benchmark."""

import itertools
import json
import math
import random
from dataclasses import replace

import pytest

from benchmarks import scales as benchmark
from tests.support.simulated_workers import Simulation
from tuner.common.state import State
from tuner.programs.kinds import sweep_of
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.search.scales.prediction import Predictor
from tuner.search.stages import handed_on, measured
from tuner.search.study import Study
from tuner.space.entries.entry import gather
from tuner.space.stages import later_stages
from tuner.space.sweep import Training
from tuner.space.text.document import Location

RATE = {"low": 1e-5, "high": 1, "log": True}
WIDTHS = (1, 4, 64)


def entry(scales=None, search=None, **values):
    scales = scales or [{"width": width} for width in WIDTHS]
    search = {"metric": "loss", "scales": [{"set": each} for each in scales]} | (search or {})
    body = {"command": ["train"], "epoch": 1, "lr": RATE, "search": search} | values
    return sweep_of(gather({"toy": body}, Location("toy"), "toy"), [], [])[0]


def best_rate(params, power=-0.75):
    return 0.03 * params["width"] ** power


def loss(params, power=-0.75, noise=0.003):
    luck = random.Random(repr(sorted(params.items()))).gauss(0, noise)
    miss = math.log(params["lr"] / best_rate(params, power))
    return 3 * params["width"] ** -0.1 + 0.03 * miss**2 + luck


def search(sweep, program=loss, cost=lambda params: params["width"]):
    """The trials of each scale, by one worker."""
    stages, later = [], later_stages(sweep)
    while True:
        spent = sum(trial.gpu_hours for stage in stages for trial in stage)
        policy, history = Policy(sweep, 1, spent_elsewhere=spent), []
        while isinstance(step := policy.next_step(history), New):
            value = program(step.params)
            ended = (State.COMPLETED, ((1, value),)) if math.isfinite(value) else (State.DIVERGED, ())
            trial = TrialView(str(len(history)), step.params, *ended, cost(step.params))
            history.append(replace(trial, confirms=step.confirms, numbers={"speed": 1 / step.params["lr"]}))
        stages.append(history)
        if not later:
            return stages
        sweep = handed_on(sweep, history, later.pop(0))


def factor(one, other):
    return max(one / other, other / one)


def hours(stages):
    return sum(trial.gpu_hours for stage in stages for trial in stage)


@pytest.mark.parametrize("seed", range(3))
def test_the_one_training_at_the_last_scale_has_the_rate_that_is_best_there(seed):
    stages = search(entry(search={"gpu_hours": 140, "seed": seed}))
    [last] = stages[-1]
    assert factor(last.params["lr"], best_rate(last.params)) < 1.5  # copying would be off by 8 or by 23
    assert hours(stages) <= 140


def test_a_large_budget_goes_mostly_to_the_last_scale():
    stages = search(entry(search={"gpu_hours": 1200}))
    assert 1100 < hours(stages) <= 1200 and hours(stages[-1:]) > 0.75 * 1200


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_the_last_scale_is_paid_for_however_the_cost_grows(power):
    budget = 2.5 * 64**power + 20
    stages = search(entry(search={"gpu_hours": budget}), cost=lambda params: params["width"] ** power)
    assert stages[-1] and budget - 1.3 * 64**power < hours(stages) <= budget


def test_the_last_scale_is_paid_for_where_starting_up_is_most_of_a_small_trainings_cost():
    stages = search(entry(search={"gpu_hours": 100}), cost=lambda params: 3 + params["width"])
    assert stages[-1] and hours(stages) <= 100


def test_where_trainings_diverge_is_learned_at_the_small_scales():
    def program(params):  # the loss would still fall where it diverges
        return math.nan if params["lr"] > best_rate(params) / 2 else loss(params)

    firsts = [search(entry(search={"gpu_hours": 160, "seed": n}), program)[-1][0] for n in range(4)]
    assert {trial.state for trial in firsts} == {State.COMPLETED}
    assert all(trial.params["lr"] > best_rate(trial.params) / 12 for trial in firsts)


def test_a_choice_that_is_no_number_is_carried_by_its_rank():
    def program(params):
        return loss(params) + {"sgd": 0.2, "lion": 0, "adam": 0.1}[params["optimizer"]]

    stages = search(entry(optimizer=["sgd", "lion", "adam"], search={"gpu_hours": 160}), program)
    assert stages[-1][0].params["optimizer"] == "lion"


def test_formulas_and_conditions_follow_the_scale():
    sweep = entry(step={"formula": "lr * width"}, search={"trials": 24, "where": ["step <= 0.04"]})
    stages = search(sweep)
    assert sum(map(len, stages)) == 24
    for width, stage in zip(WIDTHS, stages, strict=True):
        assert all(t.params["step"] == pytest.approx(t.params["lr"] * width) for t in stage)
        assert all(trial.params["step"] <= 0.04 for trial in stage)


def test_the_last_scale_finds_values_that_meet_a_requirement():
    last = search(entry(search={"trials": 40, "require": ["speed > 3000"]}))[-1]
    assert max(trial.params["lr"] for trial in last if trial.numbers["speed"] > 3000) > 1e-4


def test_the_baseline_and_the_confirmations_are_trained_only_at_the_last_scale():
    wishes = {"gpu_hours": 600, "baseline": {"lr": 0.5}, "confirm": {"top": 1, "seeds": 2}}
    *small, last = stages = search(entry(search=wishes))
    assert not any(trial.confirms or trial.params["lr"] == 0.5 for stage in small for trial in stage)
    assert last[0].params["lr"] == 0.5 and sum(bool(trial.confirms) for trial in last) == 4
    assert hours(stages) <= 600


@pytest.mark.parametrize(("budget", "seeds"), [(200, 1), (340, 1), (500, 1), (400, 2), (600, 2)])
def test_the_prediction_is_trained_before_any_hours_go_to_confirming_the_baseline(budget, seeds):
    wishes = {"baseline": {"lr": 0.5}, "confirm": {"top": 1, "seeds": 2}, "over": {"seed": seeds}}
    stages = search(entry(search=wishes | {"gpu_hours": budget}))
    runs = [trial.params["lr"] for trial in stages[-1] if not trial.confirms]
    assert runs.count(0.5) == runs.count(min(runs)) == seeds and min(runs) < 0.01
    assert hours(stages) <= budget


def test_it_says_when_the_budget_paid_only_for_the_baseline():
    sweep = entry(search={"baseline": {"lr": 0.5}, "gpu_hours": 100})
    *small, last = search(sweep)
    policy = Policy(later_stages(sweep)[-1], 1, spent_elsewhere=hours(small))
    assert len(last) == 1 and "nothing to set against the baseline" in policy.shortfall(last)


@pytest.mark.parametrize("budget", [{"trials": 20}, {"gpu_hours": 8}])
def test_several_workers_that_get_killed_keep_to_the_budget(budget):
    sweep = entry([{"width": 1, "epoch": 2}, {"width": 4, "epoch": 4}, {"width": 64, "epoch": 12}], budget)
    later, count, spent = later_stages(sweep), 0, 0.0
    while True:
        run = Simulation(sweep, lambda params, _: loss(params), workers=3, kills=0.1, spent_elsewhere=spent)
        count, spent = count + len(run.run().searched), spent + run.spent
        if not later:
            break
        sweep = handed_on(sweep, run.history, later.pop(0))
    assert any(trial.state == State.COMPLETED for trial in run.history)
    assert count == 20 if "trials" in budget else spent <= 8


def test_an_unfinished_training_teaches_nothing():
    history = [
        TrialView("a", {"lr": 0.1}, State.COMPLETED, ((1, 2.0),)),
        TrialView("b", {"lr": 0.2}, State.STOPPED, ((0.5, 1.0),)),
        TrialView("c", {"lr": 0.3}, State.DIVERGED, ((0.5, 1.0),)),
    ]
    found = measured(entry(), Study(entry(), history)).trainings
    assert found == [Training({"lr": 0.1}, -2.0), Training({"lr": 0.3}, None)]


def predictor(sweep, program=loss, *, trained=2, rates=None):
    """After the same rates were trained at each of the first scales."""
    rates = rates or [10 ** (-n / 3) for n in range(1, 13)]
    scales = [scale.set for scale in sweep.search.scales[:trained]]
    return Predictor(
        sweep, [[Training({"lr": lr}, -program(scale | {"lr": lr})) for lr in rates] for scale in scales]
    )


def test_an_interval_holds_the_best_value_and_widens_with_the_distance():
    near, far = (predictor(entry()).predict({"width": width}).estimates[0] for width in (8, 256))
    assert near.low < best_rate({"width": 8}) < near.high and far.low < best_rate({"width": 256}) < far.high
    assert near.high / near.low < far.high / far.low < 30


def test_no_movement_is_predicted_where_the_data_show_none():
    still = 0
    for seed in range(10):
        found = predictor(entry(), lambda params: loss(params | {"seed": seed}, 0, noise=0.03))  # noqa: B023
        still += found.predict({"width": 64}).params["lr"] == found.predict({"width": 4096}).params["lr"]
    assert still >= 9


def test_it_says_how_well_the_smaller_scales_foretold_the_largest():
    assert "within the interval" in predictor(entry(), trained=3).check()

    def turning(params):
        return loss(params, 0.5 if params["width"] == 64 else -0.75)

    assert "outside the interval" in predictor(entry(), turning, trained=3).check()
    assert "unchecked" in predictor(entry()).check()


def test_a_prediction_that_was_trained_is_no_proof_of_its_own_interval():
    small = predictor(entry())
    rate = small.predict({"width": 64}).params["lr"]
    last = [Training({"lr": rate * times}, -loss({"width": 64, "lr": rate * times})) for times in (1, 9, 0.1)]
    said = Predictor(entry(), [*small.trainings, last]).check()
    assert "None of 3 trainings did better" in said and "interval" not in said


def test_it_says_when_it_cannot_predict():
    def said(found, **scale):
        prediction = found.predict(scale)
        assert prediction.estimates[0].value is None
        return " ".join(prediction.notes)

    assert "too few trainings" in said(predictor(entry(), trained=0), width=64)
    assert "only one scale" in said(predictor(entry(), trained=1), width=64)
    together = predictor(entry([{"width": width, "tokens": 10 * width} for width in WIDTHS]))
    assert "width and tokens always grew together" in said(together, width=64, tokens=40)
    assert not together.predict({"width": 16, "tokens": 160}).notes
    assert "cannot be placed" in said(together, width=-1, tokens=40)

    narrow = entry(lr={"low": 1e-5, "high": 0.003, "log": True})
    [rate] = predictor(narrow, rates=[0.003 / 2**n for n in range(8)]).predict({"width": 64}).estimates
    assert "high edge of its range, 0.003" in rate.note
    assert (rate.value, rate.low, rate.high) == (None, None, None)


def test_the_benchmark_replays_all_three_methods(tmp_path, capsys):
    points = itertools.product(WIDTHS, [2.0**-n for n in range(2, 14)])
    rows = [f"{width},{lr},{loss({'width': width, 'lr': lr})}" for width, lr in points]
    (tmp_path / "toy.csv").write_text("\n".join(["width,lr,loss", *rows]))
    (tmp_path / "toy.ladders.json").write_text(json.dumps({"wide": [{"width": each} for each in WIDTHS]}))
    benchmark.main([str(tmp_path / "toy.csv"), "--budgets", "1", "--seeds", "2", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [(row["ladder"], row["budget"]) for row in rows] == [("wide", 1)] * 3
    regret = {row["method"]: row["regret"] for row in rows}
    assert regret["scales"] < 1 < regret["direct"] and regret["then"] > 10
    assert all(row["spent"] <= 2 for row in rows)
