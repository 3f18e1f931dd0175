"""`auto`'s two decisions: which paused trials go on, and what is worth starting."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tuner.search.auto.forecast import Chain, fit
from tuner.search.auto.front import gains_to_the_front
from tuner.search.auto.looks import BROKE, Row, look_points, read_row, table_of
from tuner.search.domain import Domain
from tuner.search.earlier import best_points
from tuner.search.history import TrialView
from tuner.search.samplers.features import Array, Features
from tuner.search.study import Study
from tuner.space.sweep import Params, Sweep

# Of the trials that have reached a look, about a third go on: these shares of all, and of the random ones.
_OF_ALL, _OF_RANDOM = 1 / 4, 1 / 3
_STARTUP = 8  # results before the forecasts choose what starts
_RANDOM_IN_TEN = (2, 5, 8)  # after that, the trials whose numbers end so are random
_CANDIDATES = 64  # anywhere, and as many near the leaders
_LEADERS = 3
_OPTIMISM = 0.5  # standard deviations
_LEAST_GAP = 0.25  # of the distance between trials, were they spread evenly
_REFIT_GROWTH = 1.4  # fitting is slow, so it takes in new trials only when there are so many times more


def is_random(number: int) -> bool:
    """Whether the sweep's trial of this number is drawn at random, whatever the forecasts say."""
    return number % 10 in _RANDOM_IN_TEN


@dataclass
class _Forecasts:
    """The trials that have reached a look, and the chain over them."""

    rows: dict[str, Row]  # by id
    chain: Chain
    at_look: dict[int, tuple[dict[str, float], dict[str, float]]]  # scores and forecasts, once worked out

    def at(self, look: int) -> tuple[dict[str, float], dict[str, float]]:
        """The scores of all that have reached the look, and the forecasts from what they had shown there."""
        if look not in self.at_look:
            chain, ids = self.chain, np.array(list(self.rows))
            rows = np.flatnonzero(chain.reached > look)
            both = np.where(chain.broke[rows], BROKE, [chain.scores[rows, look], chain.finals(rows, look)])
            scores, finals = (dict(zip(ids[rows].tolist(), each, strict=True)) for each in both.tolist())
            self.at_look[look] = scores, finals
        return self.at_look[look]


class Model:
    """The forecasts behind `auto`.

    What it keeps between decisions saves time, and never changes an answer.
    """

    def __init__(self, sweep: Sweep, domain: Domain) -> None:
        self._domain, self._features = domain, Features(domain)
        self._earlier_best = best_points(sweep, domain)
        self._rows: dict[
            str, tuple[TrialView, float, Row | None]
        ] = {}  # with its trial and that one's length
        self._fitted: tuple[object, Array] | None = None  # with what it was fitted to
        self._latest: tuple[Study, _Forecasts] | None = None

    def going_on(self, study: Study, trials: list[TrialView]) -> list[TrialView]:
        """Those of these paused trials that deserve their next look, the furthest and best first.

        The forecasts fill each look with what they favour, such as configurations that start fast. So the
        random trials also compete among themselves, or one that starts slowly is never seen to end well.
        """
        forecasts = self._forecasts(study)
        reached = dict(zip(forecasts.rows, forecasts.chain.reached.tolist(), strict=True))
        at_look: dict[int, dict[str, TrialView]] = {}
        for trial in trials:
            at_look.setdefault(reached.get(trial.id, 0) - 1, {})[trial.id] = trial
        chosen = list(at_look.pop(-1, {}).values())
        random = {t.id for number, t in enumerate(study.trials) if number < _STARTUP or is_random(number)}
        for look, waiting in sorted(at_look.items(), reverse=True):
            orders = [study.order(values) for values in forecasts.at(look)]
            # One that cannot be paused gets no second chance, so the doubt is in its favour.
            extra = not all(trial.pausable for trial in waiting.values())
            best = _best(orders, _OF_ALL, extra)
            best += _best([[name for name in order if name in random] for order in orders], _OF_RANDOM, extra)
            chosen += [waiting[name] for name in dict.fromkeys(best) if name in waiting]
        return chosen

    def proposals(self, study: Study) -> Iterator[Params]:
        """New configurations, the most promising first.

        None where the quasi-random sequence should choose.
        """
        number, domain = len(study.trials), self._domain
        if number < len(self._earlier_best):
            yield from self._earlier_best
        wanted = min(_STARTUP, study.search.trials // 3) if study.search.trials else _STARTUP
        if is_random(number) or len((forecasts := self._forecasts(study)).rows) < max(1, wanted):
            return
        latest = zip(forecasts.rows, forecasts.chain.latest_finals.tolist(), strict=True)
        finals = {name: final for name, final in latest if final > BROKE}
        tried = {trial.id: point for trial in study.observed if (point := domain.point_of(trial))}
        leaders = study.order(finals)[: _LEADERS * (2 if study.search.trade_off else 1)]

        rng = np.random.default_rng([study.search.seed, number])
        anywhere = rng.random((_CANDIDATES, len(domain.axes)))
        centres = np.array([tried[name] for name in leaders] or anywhere)
        # Steps of mixed sizes: the short ones refine a peak, the long ones find a better one next to it.
        steps = rng.uniform(0.05, 0.5, (_CANDIDATES, 1)) * rng.standard_normal(anywhere.shape)
        nearby = np.clip(centres[rng.integers(len(centres), size=_CANDIDATES)] + steps, 0, 1)
        if not (points := domain.as_tried([*anywhere.tolist(), *nearby.tolist()])):
            return
        x, tried_x = self._features.of(points), self._features.of(list(tried.values()))
        mean, std = forecasts.chain.untried(x)
        promise = mean + _OPTIMISM * std
        if study.search.trade_off:
            promise = gains_to_the_front(study, domain, finals, points, promise)
        least = _LEAST_GAP * len(tried) ** (-1 / len(domain.axes))
        for row in np.argsort(-promise, kind="stable"):
            # Beside an earlier trial, another would only draw its luck again.
            if np.linalg.norm(tried_x - x[row], axis=1).min() >= least:
                yield domain.params_at(points[row])

    def _forecasts(self, study: Study) -> _Forecasts:
        if self._latest and self._latest[0] is study:
            return self._latest[1]
        rows, points = {}, []
        for trial in study.observed:
            if (row := self._row_of(study, trial)) and (point := self._domain.point_of(trial)):
                rows[trial.id] = row
                points.append(point)
        if self._latest and list(self._latest[1].rows.items()) == list(rows.items()):
            forecasts = self._latest[1]
        else:
            x = self._features.of(np.reshape(points, (-1, len(self._domain.axes))))
            table = table_of(list(rows.values()))
            forecasts = _Forecasts(rows, Chain(self._features, x, table, self._fit(x, table)), {})
        self._latest = study, forecasts
        return forecasts

    def _fit(self, x: Array, table: Array) -> Array:
        count, more = 0, _STARTUP
        while more <= len(x):
            count, more = more, round(more * _REFIT_GROWTH)
        x, table = x[:count], table[:count]
        key = x.tobytes(), table.tobytes(), table.shape
        if self._fitted is None or self._fitted[0] != key:
            self._fitted = key, fit(self._features, x, table)
        return self._fitted[1]

    def _row_of(self, study: Study, trial: TrialView) -> Row | None:
        length, known = study.lengths.of(trial), self._rows.get(trial.id)
        if known is None or known[0] is not trial or known[1] != length:
            row = read_row(trial, study.objective, look_points(length, study.search.grace))
            known = self._rows[trial.id] = trial, length, row
        return known[2]


def _best(orders: list[list[str]], share: float, extra: int) -> list[str]:
    """That share of the ids, each ranked by the better of its places by score and by forecast."""
    by_score, by_forecast = orders
    in_turn = dict.fromkeys(name for pair in zip(by_forecast, by_score, strict=True) for name in pair)
    return list(in_turn)[: int(share * len(in_turn) + 1e-9) + extra]
