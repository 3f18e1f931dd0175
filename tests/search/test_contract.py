"""What every sampler and stopper promises, whatever the program does."""

from dataclasses import replace

import pytest

from tests.support.simulated_workers import HOURS_PER_EPOCH, Simulation, make_sweep, quality, toy_program
from tuner.search.history import New, Run, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import METHODS, STOPPINGS, Confirm, Range

# Whatever is added to these tables is tested here: each sampler, and each stopper on a grid and at random.
PAIRS = [
    (name, stopping)
    for name, method in METHODS.items()
    for stopping in (
        STOPPINGS if name in ("grid", "random") else ["none" if method.has_own_stopper else "asha"]
    )
]
every_method = pytest.mark.parametrize("how", PAIRS, ids="-".join)
SAMPLING = [pair for pair in PAIRS if not METHODS[pair[0]].is_exhaustive]
every_sampler = pytest.mark.parametrize("how", SAMPLING, ids="-".join)


def ranking(simulation, sign=1):
    trained = [trial for trial in simulation.searched if trial.curve]
    return sorted(trained, key=lambda trial: -max(sign * value for _, value in trial.curve))


@every_method
def test_the_trial_budget_is_used_and_the_leaders_are_fully_trained(how):
    done = Simulation(make_sweep(*how, trials=16)).run()
    assert len(done.searched) == 16
    assert [trial.state for trial in ranking(done)[:3]] == ["completed"] * 3
    assert quality(ranking(done)[0].params) > 85
    assert done.needless_pauses == 0


@every_method
def test_gpu_hours_are_kept_with_enough_left_to_confirm(how):
    done = Simulation(make_sweep(*how, epoch=9, gpu_hours=12, confirm=Confirm(2, 2)), kills=0.03).run()
    assert 6 < done.spent <= 12
    repeats = [trial for trial in done.history if trial.confirms]
    assert [trial.state for trial in repeats] == ["completed"] * len(repeats)
    for leader in ranking(done)[:2]:
        assert leader.state == "completed"
        assert sum(repeat.confirms == leader.id for repeat in repeats) == 2


@every_method
def test_a_budget_too_small_for_all_workers_still_finishes_one_trial(how):
    done = Simulation(make_sweep(*how, gpu_hours=2 * 27 * HOURS_PER_EPOCH)).run()
    assert done.spent <= 5.4 + 1e-9
    assert ranking(done)[0].state == "completed"


@every_method
def test_goal_min_is_the_mirror_image_of_goal_max(how):
    highest = Simulation(make_sweep(*how, epoch=9, trials=13)).run()
    lowest = Simulation(make_sweep(*how, epoch=9, trials=13, goal="min"), lambda *at: -toy_program(*at)).run()
    assert [(t.params, t.state) for t in lowest.history] == [(t.params, t.state) for t in highest.history]


@every_sampler
def test_a_finite_space_is_exhausted_once_and_the_search_ends(how):
    space = {
        "choices": {"lr": [0.1, 0.01, 1], "kind": ["a", "b"]},
        "ranges": {"depth": Range(1, 3, integer=True)},
    }
    done = Simulation(make_sweep(*how, epoch=4, trials=100, **space)).run()
    assert len(done.searched) == 18
    assert ranking(done)[0].state == "completed"


@every_sampler
def test_a_space_of_one_point_is_one_trial(how):
    done = Simulation(make_sweep(*how, choices={"lr": [0.1]}, trials=5)).run()
    assert [trial.state for trial in done.history] == ["completed"]


@every_sampler
@pytest.mark.parametrize("ending", ["program", "gpu_memory", "data", "diverged", None])
def test_a_program_that_never_gives_a_result_does_not_use_up_the_budget(how, ending):
    done = Simulation(make_sweep(*how, epoch=3, gpu_hours=1000), lambda params, epoch: ending).run()
    assert 3 <= len(done.searched) < 30


@every_method
def test_a_program_that_cannot_pause_is_stopped_and_a_winner_still_finishes(how):
    done = Simulation(make_sweep(*how, trials=16), pausable=False).run()
    assert ranking(done)[0].state == "completed"
    assert quality(ranking(done)[0].params) > 85
    assert any(trial.state == "stopped" for trial in done.history) == done.sweep.search.stops_early


@every_method
@pytest.mark.parametrize("workers", [1, 2])
def test_a_program_that_cannot_pause_is_not_stopped_while_none_is_ahead_of_it(how, workers):
    def at_chance_at_first(params, epoch):
        return 10.0 if epoch <= params["epoch"] / 2 else toy_program(params, epoch)

    done = Simulation(make_sweep(*how, trials=9), at_chance_at_first, workers=workers, pausable=False).run()
    assert all(trial.curve[-1][1] != 10 for trial in done.searched)


@every_method
def test_a_program_may_name_no_length_and_report_only_some_epochs(how):
    def sparse(params, epoch):
        return toy_program(params, epoch) if epoch % 5 == 0 else None

    done = Simulation(make_sweep(*how, epoch=None, trials=12), sparse, length=lambda params: 40).run()
    assert len(done.searched) == 12
    assert ranking(done)[0].state == "completed"


@every_method
def test_raising_the_budget_continues_the_search(how):
    first = Simulation(make_sweep(*how, epoch=9, trials=6, confirm=Confirm(1, 2))).run()
    more = Simulation(
        make_sweep(*how, epoch=9, trials=14, confirm=Confirm(1, 2)), history=first.history
    ).run()
    assert len(more.searched) == 14
    assert sum(trial.confirms == ranking(more)[0].id for trial in more.history) == 2


@every_sampler
def test_any_process_gives_the_same_answer_and_never_an_old_one(how):
    sweep = make_sweep(*how, epoch=9, trials=14)
    history = Simulation(sweep).run().history
    sweep = replace(sweep, search=replace(sweep.search, trials=99))
    veteran = Policy(sweep, 4)
    for _ in range(8):
        step = veteran.next_step(history)
        assert step == Policy(sweep, 4).next_step(history)
        if isinstance(step, Run):
            history = [replace(t, state="running") if t.id == step.id else t for t in history]
        else:
            assert step.params not in [trial.params for trial in history]
            history = [*history, TrialView(f"new{len(history)}", step.params, "running")]


@every_sampler
def test_starting_points_go_first_and_are_completed(how):
    sweep = make_sweep(*how, epoch=3, trials=4, start=[{"lr": 0.25, "decay": 0.125}, {"lr": 5}])
    first, second = (trial.params for trial in Simulation(sweep).run().history[:2])
    assert first == {"epoch": 3, "lr": 0.25, "decay": 0.125}
    assert second == {"epoch": 3, "lr": 5, "decay": 0.5}


@every_sampler
def test_another_sweeps_trials_are_neither_repeated_nor_run_nor_paid_for(how):
    sweep = make_sweep(*how, epoch=9, trials=8, gpu_hours=20)
    earlier = [replace(t, own=False, gpu_hours=99) for t in Simulation(sweep).run().history]
    done = Simulation(sweep, history=earlier).run()
    assert len(done.searched) == 8
    assert [trial for trial in done.history if not trial.own] == earlier


@every_sampler
def test_an_interrupted_trial_goes_first(how):
    policy = Policy(make_sweep(*how, trials=9), 2)
    step = policy.next_step([])
    assert isinstance(step, New)
    assert policy.next_step([TrialView("a", step.params, "pending", [(1, 5.0)], 0.1)]) == Run("a")


@every_sampler
@pytest.mark.parametrize("epoch", [1, 2])
def test_trainings_too_short_to_pause_and_a_metric_that_never_moves(how, epoch):
    done = Simulation(make_sweep(*how, epoch=epoch, trials=13), lambda params, epoch: 0.0).run()
    assert len(done.searched) == 13
    assert ranking(done)[0].state == "completed"


@every_sampler
def test_ranges_choices_cases_and_a_searched_length_mix(how):
    cases = [{"batch": 32, "lr": 0.03}, {"batch": 64, "lr": 0.3, "warm": True}, {"batch": 8, "lr": 1}]
    ranges = {"epoch": Range(4, 12, step=4, integer=True), "decay": Range(0.1, 0.9, step=0.2)}
    choices = {"steps": [[1, 2], [3]], "flag": [True, 1, "1", None]}
    sweep = make_sweep(*how, epoch=None, trials=20, ranges=ranges, choices=choices, cases=cases)
    done = Simulation(sweep, lambda params, epoch: quality(params) + epoch)
    for trial in done.run().history:
        assert trial.params["epoch"] in (4, 8, 12)
        assert trial.params["decay"] in (0.1, 0.3, 0.5, 0.7, 0.9)
        assert {key: trial.params[key] for key in ("batch", "lr", "warm") if key in trial.params} in cases
    assert len({repr(trial.params) for trial in done.history}) == 20
    assert ranking(done)[0].params["lr"] == 0.03


@pytest.mark.parametrize("method", dict(SAMPLING))
@pytest.mark.parametrize("ending", ["diverged", "gpu_memory"])
def test_a_region_that_breaks_is_avoided(method, ending):
    def program(params, epoch):
        return ending if params["lr"] > 0.01 else toy_program(params, epoch)

    late = Simulation(make_sweep(method, epoch=3, trials=50), program).run().history[20:]
    # Half of the space breaks, and the best values lie right on the brink.
    assert sum(trial.params["lr"] > 0.03 for trial in late) <= 3
