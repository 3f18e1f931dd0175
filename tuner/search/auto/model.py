"""What the forecasts make of one history: which paused trials go on, and what is worth starting."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tuner.common.state import State
from tuner.search.auto.forecast import USUAL_TRUST, Inputs
from tuner.search.auto.front import gains_to_the_front
from tuner.search.auto.hints import Hint, hints_for
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.looks import SHARES, Row, look_points, read_row
from tuner.search.auto.table import Table
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.samplers.features import Array, Features
from tuner.search.study import Study
from tuner.space.sweep import Params, Sweep

_GOING_ON = (0.2, 0.2, 0.25)  # of the trials that have reached each look, where it has the usual trust
_GOING_ON_WHEN_FEW = 0.4  # where `trials` is the limit, a start is dearer than training
_FEWEST_GOING_ON, _MOST_GOING_ON = 0.06, 0.6
_BY_TRUST = 2.5  # a trust that is higher by 0.4 divides the share by e
_HEAD_START = 0.25  # trials; with it the fourth to reach a look is not kept waiting for a fifth
_STARTUP = 8  # results before the forecasts choose what starts
_FIRST_SCOUTS, _SCOUT_EVERY = 4, 5
_ANYWHERE, _NEARBY = 40, 56  # candidates
_LEADERS = 3
_OPTIMISM = 1.2  # standard deviations
_LEAST_GAP = 0.25  # of the distance between trials, were they spread evenly


def is_scout(number: int) -> bool:
    """A scout passes its first look whatever it shows. Otherwise no bad start would ever be followed."""
    return number < _FIRST_SCOUTS or number % _SCOUT_EVERY == 0


class Model:
    """What it keeps between decisions saves time, and never changes an answer."""

    def __init__(self, sweep: Sweep, domain: Domain) -> None:
        self._sweep, self._domain = sweep, domain
        self._features = Features(domain)
        self._kernel = Kernel(self._features)
        self._rows: dict[str, tuple[TrialView, float, Row | None]] = {}
        self._inputs: dict[str, Array] = {}  # features and hints, end to end
        self._table: Table | None = None
        self._table_is_of: Study | None = None

    @cached_property
    def _hints(self) -> list[Hint]:
        return hints_for(self._sweep, self._domain, self._features)

    def going_on(self, study: Study, trials: list[TrialView]) -> list[TrialView]:
        """Those of these paused trials that deserve their next look, the furthest and best first."""
        table = self._table_of(study)
        scouts = {trial.id for number, trial in enumerate(study.trials) if is_scout(number)}
        reached = table.reached.tolist()
        at_look: dict[int, list[TrialView]] = {}
        for trial in trials:
            look = reached[table.row_of[trial.id]] - 1 if trial.id in table.row_of else -1
            is_scouting = look == 0 and trial.id in scouts and table.looks[0] < len(SHARES) - 1
            at_look.setdefault(-1 if is_scouting else look, []).append(trial)
        chosen = at_look.pop(-1, [])
        for look, waiting in sorted(at_look.items(), reverse=True):
            # One that cannot be paused gets no second chance, so the doubt is in its favour.
            head_start = _HEAD_START if all(trial.pausable for trial in waiting) else 1
            if room := int(self._share(study, table, look) * (table.reached > look).sum() + head_start):
                by_id = {trial.id: trial for trial in waiting}
                chosen += [
                    by_id[name] for name in study.order(table.forecasts_at(look))[:room] if name in by_id
                ]
        return chosen

    def _share(self, study: Study, table: Table, look: int) -> float:
        """The less a look has foretold the next, the more go on from it."""
        usual = _GOING_ON_WHEN_FEW if _is_limited_by_trials(study) else _GOING_ON[table.looks[look]]
        share = usual * math.exp(_BY_TRUST * (USUAL_TRUST - table.chain.trust(look)))
        return min(_MOST_GOING_ON, max(_FEWEST_GOING_ON, share))

    def proposals(self, study: Study) -> Iterator[Params]:
        """Best first. None at all while the quasi-random sequence should choose."""
        number, table, domain = len(study.trials), self._table_of(study), self._domain
        favourites = _in_turn([hint.best for hint in self._hints])
        wanted = min(_STARTUP, study.search.trials // 3) if study.search.trials else _STARTUP
        if not favourites and (table.reached > 0).sum() < max(1, wanted):
            return
        if self._sweep.earlier and number < _STARTUP and number % 2:
            return  # only trials that it did not choose can show whether an earlier sweep is right
        rng = np.random.default_rng([study.search.seed, number])
        best = study.order(table.forecasts)[: _LEADERS * (2 if study.search.trade_off else 1)]
        by_id = {trial.id: trial for trial in study.observed}
        leaders = [domain.point_of(by_id[name]) for name in best]
        anywhere = rng.random((_ANYWHERE, len(domain.axes)))
        if number and number % _SCOUT_EVERY == 0 and leaders:
            # The leader with some values drawn afresh: one of them may start slowly and end better.
            is_redrawn = rng.random(anywhere.shape) < 0.25
            is_redrawn[:, number // _SCOUT_EVERY % anywhere.shape[1]] = True
            yield from map(domain.params_at, np.where(is_redrawn, anywhere, np.array(leaders[0])).tolist())
        if number < min(_STARTUP, 2 * len(favourites)) and self._sweep.earlier:
            yield domain.params_at(favourites[number // 2])

        centres = np.array([*leaders, *favourites[: max(0, _STARTUP - len(table.rows))]] or anywhere)
        # Steps of mixed sizes: the short ones refine a peak, the long ones find a better one next to it.
        steps = rng.uniform(0.05, 0.5, (_NEARBY, 1)) * rng.standard_normal((_NEARBY, len(domain.axes)))
        nearby = np.clip(centres[rng.integers(len(centres), size=_NEARBY)] + steps, 0, 1)
        if points := domain.as_tried([*anywhere.tolist(), *nearby.tolist()]):
            yield from map(domain.params_at, self._by_promise(study, table, points))

    def _by_promise(self, study: Study, table: Table, points: list[list[float]]) -> Iterator[list[float]]:
        inputs = self._inputs_at(np.array(points))
        mean, std = table.chain.untried(inputs)
        promise = mean + _OPTIMISM * std
        if study.search.trade_off:
            promise = gains_to_the_front(study, self._domain, table.forecasts, points, promise)
        width = inputs.x.shape[1]
        tried = np.array([row for trial in study.observed if (row := self._inputs_of(trial)) is not None])
        tried = tried[:, :width] if len(tried) else inputs.x[:0]
        least = _LEAST_GAP * max(1, len(tried)) ** (-1 / len(self._domain.axes))
        for row in np.argsort(-promise, kind="stable"):
            # Beside an earlier trial, another would only draw its luck again.
            if np.linalg.norm(tried - inputs.x[row], axis=1).min(initial=np.inf) >= least:
                yield points[row]

    def _table_of(self, study: Study) -> Table:
        if self._table and self._table_is_of is study:
            return self._table
        self._table_is_of = study
        read = {
            trial.id: row
            for trial in study.observed
            if (row := self._row_of(study, trial)) and self._inputs_of(trial) is not None
        }
        ids, rows = list(read), list(read.values())
        if self._table is None or (self._table.ids, self._table.rows) != (ids, rows):
            width = len(self._features.axis_of_column)
            both = np.array([self._inputs[name] for name in ids]).reshape(-1, width + len(self._hints))
            weights = [hint.weight for hint in self._hints]
            self._table = Table(ids, rows, Inputs(both[:, :width], both[:, width:]), self._kernel, weights)
        return self._table

    def _row_of(self, study: Study, trial: TrialView) -> Row | None:
        length = study.lengths.of(trial)
        known = self._rows.get(trial.id)
        if known is None or known[0] is not trial or known[1] != length:
            points, is_complete = look_points(length, study.search.grace), trial.state == State.COMPLETED
            row = read_row(
                trial.curve, study.objective.sign, points, is_complete=is_complete, broke=trial.broke
            )
            known = self._rows[trial.id] = trial, length, row
        return known[2]

    def _inputs_of(self, trial: TrialView) -> Array | None:
        """None for a trial that lies outside the space."""
        if trial.id not in self._inputs and (point := self._domain.point_of(trial)) is not None:
            inputs = self._inputs_at(np.array([point]))
            self._inputs[trial.id] = np.concatenate([inputs.x[0], inputs.hints[0]])
        return self._inputs.get(trial.id)

    def _inputs_at(self, points: Array) -> Inputs:
        x = self._features.of(points)
        return Inputs(x, np.array([hint.of(x) for hint in self._hints]).reshape(-1, len(x)).T)


def _is_limited_by_trials(study: Study) -> bool:
    """Whether `trials` will end the search long before its hours do."""
    trials = study.search.trials
    return trials is not None and trials * study.usual_training / 3 <= study.budget


def _in_turn(lists: list[list[list[float]]]) -> list[list[float]]:
    longest = max(map(len, lists), default=0)
    return [each[place] for place in range(longest) for each in lists if place < len(each)]
