"""How a search ends: who is trained fully, who is confirmed, and what it says when it falls short."""

from dataclasses import replace

import pytest

from tests.support.simulated_workers import make_sweep
from tuner.search.baseline import is_baseline
from tuner.search.confirm import confirmations
from tuner.search.history import New, Run, TrialView
from tuner.search.policy import Policy
from tuner.search.stages import promoted
from tuner.space.sweep import Confirm, Then


def trial(name, lr, ceiling, epochs, state="paused", **others):
    curve = [(epoch, ceiling * epoch / 9) for epoch in range(1, epochs + 1)]
    params = {"lr": lr, "decay": 0.5, "epoch": 9}
    return TrialView(
        name, params, "completed" if epochs == 9 else state, curve, **{"gpu_hours": epochs} | others
    )


@pytest.mark.parametrize(("ceiling", "expected"), [(90, Run("late")), (75, None)])
def test_a_latecomer_is_finished_if_it_is_ahead_of_all_at_its_stage(ceiling, expected):
    history = [trial("first", 0.1, 80, 9), trial("late", 0.2, ceiling, 1)]
    assert Policy(make_sweep("random", "asha", epoch=9, trials=2), 1).next_step(history) == expected


def test_a_slow_start_of_the_job_does_not_make_a_trial_look_unaffordable():
    history = [trial("first", 0.1, 80, 9, gpu_hours=9 + 8), trial("second", 0.2, 70, 1, gpu_hours=1 + 8)]
    sweep = make_sweep("random", "asha", epoch=9, gpu_hours=130, confirm=Confirm(2, 2))
    step = Policy(sweep, 1).next_step(history)
    assert isinstance(step, New) and not step.confirms


def test_a_trial_paused_in_its_last_epoch_is_let_complete():
    history = [trial("first", 0.1, 80, 9), replace(trial("last", 0.2, 10, 9), state="paused")]
    assert Policy(make_sweep("random", "asha", epoch=9, trials=2), 1).next_step(history) == Run("last")


def test_another_entrys_repeats_do_not_stand_in_for_ours():
    ours, theirs = trial("ours", 0.1, 80, 9), trial("theirs", 0.1, 80, 9, own=False)
    repeat = replace(theirs, id="repeat", params=theirs.params | {"seed": 1001}, confirms="theirs")
    sweep = make_sweep("random", epoch=9, confirm=Confirm(1, 2))
    assert len(confirmations(sweep, [ours, theirs, repeat])) == 2
    assert len(confirmations(sweep, [ours, replace(repeat, confirms="ours")])) == 1


def test_a_budget_that_may_have_cost_the_winner_says_so():
    poor, ahead = trial("poor", 0.1, 10, 9), trial("ahead", 0.3, 90, 3)
    never_begun = TrialView("waits", {"lr": 0.01, "decay": 0.5, "epoch": 9}, "pending")
    grid, search = (
        make_sweep("grid", epoch=9, gpu_hours=12),
        make_sweep("random", "asha", epoch=9, gpu_hours=12),
    )
    assert "left 2 of the grid's trials unfinished" in Policy(grid, 1).shortfall([poor, ahead, never_begun])
    assert "ahead of the winner" in Policy(search, 1).shortfall([poor, ahead])


def test_the_second_stage_gets_as_many_different_and_allowed_configurations_as_it_asks_for():
    history = [trial(str(lr), lr, 100 * lr, 9) for lr in (0.1, 0.2, 0.3, 0.9)]
    history.append(replace(history[2], id="twin", params=history[2].params | {"decay": 0}))
    sweep = make_sweep("random", epoch=9, where=["lr * decay < 0.5"], then=Then(2, {"decay": 1}))
    assert [each.params["lr"] for each in promoted(sweep, history, 2, {"decay": 1})] == [0.3, 0.2]
    assert "keeps 1 of the completed trials out" in Policy(sweep, 1).shortfall(history)


def test_a_trial_of_another_case_is_not_the_baseline():
    sweep = make_sweep("grid", choices={}, cases=[{"x": 1}, {"x": 3, "opt": "adam"}], baseline={"x": 3})
    assert is_baseline(sweep, {"epoch": 27, "x": 3})
    assert not is_baseline(sweep, {"epoch": 27, "x": 3, "opt": "adam"})


def test_a_shortfall_is_explained():
    def why(history, **search):
        return Policy(make_sweep("random", epoch=9, **search), 1).shortfall(history)

    whole = [trial("first", 0.1, 80, 9)]
    assert why(whole, gpu_hours=10) == ""
    assert "one whole training" in why([trial("first", 0.1, 80, 3)], gpu_hours=3)
    assert "left 2 of the confirmations" in why(whole, gpu_hours=10, confirm=Confirm(1, 2))
    assert "other sweeps" in why([replace(whole[0], own=False)], choices={"lr": [0.1], "decay": [0.5]})
