import random
from dataclasses import replace

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.report.load.folders import open_folders
from tuner.report.standings.standings import Options, Standings
from tuner.search.confirm import finalists
from tuner.search.objective import Objective, configuration, estimate, tied_with_best
from tuner.space.sweep import SearchSpec
from tuner.store.sweeps.history import history

HIGHEST = Objective("x", "max")


def seeds(draw, count, mean=70.0, noise=0.3):
    return [draw.gauss(mean, noise) for _ in range(count)]


@pytest.fixture(params=[("max", 1), ("min", -1)], ids=["max", "min"])
def mirrored(request):
    """An objective, and a maker of curves in which the higher of the given numbers is the better."""
    goal, sign = request.param
    return Objective("x", goal), lambda *values: [(2 * n, sign * value) for n, value in enumerate(values, 1)]


def test_a_curve_is_judged_by_its_earliest_best_epoch_or_by_its_last(mirrored):
    objective, curve_of = mirrored
    curve = curve_of(1, 5, 5, 3)
    assert (objective.point(curve), objective.score(curve)) == (curve[1], 5)
    at_the_end = replace(objective, judge="last")
    assert (at_the_end.point(curve), at_the_end.score(curve)) == (curve[3], 3)
    assert objective.score([]) < objective.score(curve_of(-1e300))


@pytest.mark.parametrize(("points", "mean"), [(1, 1), (3, 3), (9, 8), (10, 8.5)])
def test_tail_is_the_mean_of_the_last_third(mirrored, points, mean):
    objective, curve_of = mirrored
    assert replace(objective, judge="tail").score(curve_of(*range(1, points + 1))) == mean


@pytest.mark.parametrize(
    ("judge", "scores"), [("best", [1, 5, 5]), ("last", [1, 5, 2]), ("tail", [1, 5, 2.5])]
)
def test_a_rung_is_judged_like_the_end_at_the_next_report_or_the_last(mirrored, judge, scores):
    objective, curve_of = mirrored
    assert [replace(objective, judge=judge).score_at(curve_of(1, 5, 3, 2), at) for at in (2, 3, 99)] == scores


def test_values_sort_best_first_and_seeds_by_their_mean(mirrored):
    objective, curve_of = mirrored
    lucky = objective.mean([curve_of(0, 9), curve_of(1, 0)])
    steady = objective.mean([curve_of(6), curve_of(7, 2)])
    assert (abs(lucky), abs(steady)) == (5, 6.5)
    assert sorted([None, lucky, steady], key=objective.sort_key) == [steady, lucky, None]


def test_the_search_confirms_what_the_report_ranks_first(mirrored, tmp_path):
    objective, curve_of = mirrored
    peaks = {1: [9, 1], 2: [6, 7], 3: [2, 8]}
    trials = [
        MadeUp({"lr": lr, "seed": seed}, [value for _, value in curve_of(0, peak, 10 * lr - 30)])
        for lr in peaks
        for seed, peak in enumerate(peaks[lr])
    ]
    write_run(tmp_path / "out", trials, search=SearchSpec(metric="x", goal=objective.goal))
    [folder] = open_folders([tmp_path / "out"])
    [group] = Standings([folder], Options(merge_seeds=True)).groups
    finalist = finalists(folder.snapshot.sweeps["mine"].sweep.search, history(folder.snapshot, "mine"))[0]
    assert finalist.params["lr"] == group.ranked[0].result.get("lr") == 2


def test_only_the_seed_leaves_a_configuration_the_same():
    assert configuration({"lr": 1, "seed": 0}) == configuration({"lr": 1.0, "seed": 7})
    assert configuration({"lr": 1}) != configuration({"lr": True})


def test_the_interval_is_students():
    found = estimate([1, 2, 3])
    assert (found.mean, found.seeds) == (2, 3)
    assert (found.low, found.high) == pytest.approx((-0.4841, 4.4841), abs=1e-4)
    assert estimate([5]).low is None


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_cover_at_their_stated_rate(count):
    draw = random.Random(count)
    estimates = [estimate(seeds(draw, count)) for _ in range(4000)]
    assert sum(found.low <= 70 <= found.high for found in estimates) / 4000 == pytest.approx(0.95, abs=0.012)


def test_fresh_seeds_cover_the_winner_where_its_own_lucky_seeds_do_not():
    draw = random.Random(0)
    own = fresh = 0
    for _ in range(1000):
        selected = estimate(max((seeds(draw, 3) for _ in range(30)), key=sum))
        confirmed = estimate(seeds(draw, 3))
        own += selected.low <= 70 <= selected.high
        fresh += confirmed.low <= 70 <= confirmed.high
    assert own < 850 and 930 < fresh < 970


@pytest.mark.parametrize("noises", [(0.3, 0.3), (0.3, 0.3, 0.3), (0.2, 0.6), (0.3,) * 5])
def test_configurations_that_differ_only_by_seed_noise_are_tied(noises):
    draw = random.Random(1)
    verdicts = [
        tied_with_best([seeds(draw, 3, noise=noise) for noise in noises], HIGHEST) for _ in range(2000)
    ]
    assert sum(verdict[0] for verdict in verdicts) / 2000 >= 0.95
    assert sum(map(all, verdicts)) / 2000 >= 0.92


@pytest.mark.parametrize("goal", ["max", "min"])
def test_a_real_difference_is_told_apart(goal):
    draw = random.Random(2)
    verdicts = [
        tied_with_best([seeds(draw, 3, 70), seeds(draw, 3, 71.5)], Objective("x", goal)) for _ in range(500)
    ]
    assert verdicts.count([goal == "min", goal == "max"]) > 450


def test_too_few_seeds_give_no_verdict_and_no_noise_an_exact_one():
    assert tied_with_best([[3, 3], [2.9], [], [3, 3], [1, 1]], HIGHEST) == [True, None, None, True, False]
    assert tied_with_best([[], []], HIGHEST) == [None, None]
