"""Under a trade-off, a configuration is worth what it would add to the front of the forecasts."""

import math
from collections.abc import Mapping

import numpy as np

from tuner.search import pareto
from tuner.search.domain import Domain
from tuner.search.samplers.features import Array
from tuner.search.samplers.numbers import FEWEST, Forecast
from tuner.search.study import Study


def gains_to_the_front(
    study: Study, domain: Domain, forecasts: Mapping[str, float], points: list[list[float]], firsts: Array
) -> Array:
    """What each of `points` is expected to add to the front.

    `forecasts` are the trials' final scores, and `firsts` those that are hoped of `points`.
    """
    known = [t for t in study.observed if t.id in forecasts and math.isfinite(study.second_scores[t.id])]
    if len(known) < FEWEST:
        return firsts
    seconds = np.array([study.second_scores[trial.id] for trial in known])
    if (seconds > 0).all() or (seconds < 0).all():  # sizes and speeds are products of the values
        seconds = np.sign(seconds) * np.log(np.abs(seconds))
    forecast = Forecast(domain, [domain.point_of(trial) or [] for trial in known], seconds.tolist())
    pairs = {t.id: (forecasts[t.id], second) for t, second in zip(known, seconds.tolist(), strict=True)}
    members = [
        pairs[name]
        for name in pareto.front({name: pairs[name] for name in pairs if name not in study.ruled_out})
    ]
    reference = min(first for first, _ in pairs.values()), float(seconds.min() - 0.1 * np.ptp(seconds))
    hoped = zip(firsts.tolist(), forecast.at(points)[0].tolist(), strict=True)
    return np.array([pareto.gain(pair, members, reference) for pair in hoped])
