"""`search.over`, with simulated workers."""

import random
import statistics
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.simulated_workers import Simulation, make_sweep, quality
from tuner.common.state import State
from tuner.search.confirm import best_configurations
from tuner.search.history import Run, TrialView
from tuner.search.over import Over, pool
from tuner.search.policy import Policy
from tuner.search.stages import promoted
from tuner.search.study import Study
from tuner.space.sweep import Confirm

FOLDS = [0, 1, 2, 3, 4]
EASE = [0, -30, 25, -10, 5]
HOWS = [("auto",), ("random", "asha"), ("grid", "none")]


def over_folds(*how, **search):
    sweep = make_sweep(*how, epoch=9, over={"fold": FOLDS}, judge="last", **search)
    return replace(sweep, fixed=sweep.fixed | {"fold": 0})


def program(params, epoch):
    luck = random.Random(repr(sorted(params.items()))).gauss(0, 0.7)
    return quality(params) * (1 - 0.3 / epoch) + EASE[params["fold"]] + luck


def run_counts(done):
    return Counter(Over(done.sweep).configuration(trial.params) for trial in done.searched)


def runs_of_winner(done):
    over, (winner, _) = Over(done.sweep), best_configurations(done.sweep, done.history)[0]
    return [t for t in done.searched if over.configuration(t.params) == over.configuration(winner.params)]


def test_an_easy_fold_flatters_nobody():
    pooled = pool([{0: 10, 1: 50}, {0: 12, 1: 54, 2: 0}, {0: 11}, {1: 50}])
    assert pooled.scores == pytest.approx([9.5, 12.5, 11, 9])
    assert (pooled.freedom, pooled.noise) == (1, pytest.approx(1))


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize(("workers", "kills"), [(1, 0), (16, 0.05)])
def test_most_get_one_run_and_the_winner_has_had_all(how, workers, kills):
    done = Simulation(over_folds(*how, trials=30), program, workers=workers, kills=kills).run()
    counts, runs = run_counts(done), runs_of_winner(done)
    assert len(counts) == 30 and list(counts.values()).count(1) > 15
    assert sorted((t.params["fold"], t.state) for t in runs) == [(fold, "completed") for fold in FOLDS]
    assert quality(runs[0].params) > max(quality(trial.params) for trial in done.searched) - 1
    value = best_configurations(done.sweep, done.history)[0][1]
    assert value == pytest.approx(statistics.fmean(trial.curve[-1][1] for trial in runs))


@pytest.mark.parametrize("trap", ["luck", "diverged", "requirement"])
def test_the_best_first_run_does_not_win_if_its_other_runs_let_it_down(trap):
    def is_trap(params):
        return (params["lr"], params["decay"]) == (0.3, 1)

    def trapped(params, epoch):
        if is_trap(params) and params["fold"] == 3 and trap == "diverged":
            return "diverged"
        return program(params, epoch) + 30 * (is_trap(params) and (trap != "luck" or not params["fold"]))

    def numbers(params):
        return {"size": 1 + 9 * (is_trap(params) and params["fold"] == 3)}

    sweep = over_folds("grid", require=["size < 5"] * (trap == "requirement"))
    runs = runs_of_winner(Simulation(sweep, trapped, numbers=numbers).run())
    assert len(runs) == 5 and quality(runs[0].params) > 89


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize(("trainings", "workers"), [(6.5, 1), (8, 4), (14, 16)])
def test_the_hours_hold_and_pay_for_all_of_the_winners_runs(how, trainings, workers):
    done = Simulation(over_folds(*how, gpu_hours=0.9 * trainings), program, workers=workers).run()
    assert done.spent <= 0.9 * trainings
    assert [trial.state for trial in runs_of_winner(done)] == ["completed"] * 5


def test_runs_that_the_entry_no_longer_starts_with_are_not_all_trained_to_their_end():
    earlier = Simulation(over_folds("random", "asha", trials=9), program).run().history
    paused = [
        replace(trial, params=trial.params | {"fold": 9}) for trial in earlier if trial.state == "paused"
    ]
    assert paused and not isinstance(Policy(over_folds(trials=9), 4).next_step(paused), Run)


def test_a_budget_that_turns_out_too_small_says_so():
    done = Simulation(over_folds(gpu_hours=3), program).run()
    assert "before any configuration had all its runs" in Policy(done.sweep, 4).shortfall(done.history)


def test_a_budget_that_the_best_used_up_before_it_diverged_says_so():
    def breaking(params, epoch):
        return "diverged" if (params["fold"], epoch) == (4, 9) else program(params, epoch)

    done = Simulation(over_folds("random", gpu_hours=5), breaking, workers=1).run()
    assert not best_configurations(done.sweep, done.history)
    assert "before any configuration had all its runs" in Policy(done.sweep, 1).shortfall(done.history)


def test_a_tie_on_the_first_runs_does_not_end_the_race():
    def coarse(params, epoch):
        return float(params["fold"] >= 2 and params["lr"] == 0.1)

    sweep = over_folds("grid", choices={"lr": [0.01, 0.1]})
    assert runs_of_winner(Simulation(sweep, coarse, workers=1).run())[0].params["lr"] == 0.1


def test_finalists_and_the_baseline_are_confirmed_on_every_fold_of_each_fresh_seed():
    sweep = over_folds(gpu_hours=36, baseline={"lr": 5, "decay": 0}, confirm=Confirm(1, 2))
    done = Simulation(sweep, program).run()
    assert sum(trial.params["lr"] == 5 for trial in done.searched) == 5
    repeats = Counter((t.params["seed"], t.params["fold"]) for t in done.history if t.confirms)
    assert repeats == {(seed, fold): 2 for seed in (1001, 1002) for fold in FOLDS}


def test_fresh_seeds_are_none_that_the_search_could_use():
    sweep = make_sweep(
        "grid", epoch=3, choices={"lr": [0.01, 0.1]}, over={"seed": [1, 1001]}, confirm=Confirm(1, 2)
    )
    done = Simulation(replace(sweep, fixed=sweep.fixed | {"seed": 1})).run()
    assert [trial.params["seed"] for trial in done.history if trial.confirms] == [1002, 1003]


def test_the_search_learns_from_the_means():
    def trial(lr, fold, value):
        return TrialView(
            f"{lr}-{fold}", {"epoch": 9, "lr": lr, "decay": 0, "fold": fold}, "completed", [(9, value)]
        )

    history = [trial(0.1, 0, 90), trial(0.01, 0, 80), trial(0.1, 1, 10), trial(0.01, 1, 60)]
    study = Study(over_folds(), history)
    assert [each.params["lr"] for each in study.by_merit(study.observed)] == [0.1, 0.01]


def test_adding_a_trial_starts_only_that_one():
    done = Simulation(make_sweep(trials=6)).run()
    paused = next(trial for trial in done.history if trial.state == "paused")
    history = [replace(trial, is_added=trial is paused) for trial in done.history]
    assert (Policy(done.sweep, 4).next_step(history), Policy(done.sweep, 4).demand(history)) == (
        Run(paused.id),
        1,
    )
    waiting = TrialView("new", {"epoch": 27, "lr": 1}, "pending", is_added=True, is_extra=True)
    assert Policy(make_sweep("grid"), 4).demand([waiting]) == 1


def test_promotion_prefers_a_good_configuration_with_one_run_to_a_poor_one_with_all():
    history = [
        TrialView(f"{lr}-{fold}", {"lr": lr, "fold": fold}, State.COMPLETED, [(9, score + EASE[fold])])
        for lr, score, folds in [(0.1, 80, FOLDS), (0.2, 40, FOLDS), (0.3, 70, [0]), (0.4, 60, [0])]
        for fold in folds
    ]
    chosen = promoted(over_folds("grid", "none"), history, 3, {"epoch": 20})
    assert [each.params["lr"] for each in chosen] == [0.1, 0.3, 0.4]
