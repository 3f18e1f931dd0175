import random

import pytest

from tuner.search.objective import Objective
from tuner.search.stats import estimate, tied_with_best

HIGHEST = Objective("x", "max")


def seeds(draw, count, mean=70.0, noise=0.3):
    return [draw.gauss(mean, noise) for _ in range(count)]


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
