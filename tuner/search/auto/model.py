"""What the forecasts make of one history: which paused trials go on, and what is worth starting."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tuner.search.auto.forecast import Chain, Inputs
from tuner.search.auto.hints import Hint, hints_for
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.looks import BROKE, SHARES, Row, look_points, read_row
from tuner.search.auto.scale import rescaled
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.samplers.features import Array, Features
from tuner.search.situation import Situation
from tuner.space.sweep import Params, Sweep
from tuner.state import State

_GOING_ON = (0.25, 0.25, 0.3)  # of the trials that have reached each look
_GOING_ON_WHEN_FEW = 0.5  # where `trials` is the limit, a start is dearer than training
_HEAD_START = 0.35  # trials; with it the third to reach a look is not kept waiting for a fourth
_STARTUP = 9  # results before the forecasts choose what starts
_FIRST_SCOUTS, _SCOUT_EVERY = 4, 8
_CANDIDATES = 48  # anywhere, and as many near the leaders
_LEADERS = 4
_OPTIMISM = 0.9  # standard deviations
_LEAST_GAP = 0.2  # of the distance between trials, were they spread evenly
_FIT_ON = (8, 12, 18, 27, 40, 60, 90)  # trials; the kernel is fitted again only as these are reached


def is_scout(number: int) -> bool:
    """A scout passes its first look whatever it shows. Otherwise no bad start would ever be followed."""
    return number < _FIRST_SCOUTS or number % _SCOUT_EVERY == 0


class Table:
    """The trials that have reached a look, and the chain of forecasts over them."""

    def __init__(self, model: "Model", trials: list[TrialView], rows: list[Row], data: Array) -> None:
        self.model, self.rows = model, rows
        self.row_of = {trial.id: row for row, trial in enumerate(trials)}
        width, columns = len(model.domain.axes), len(SHARES) + 1
        self.points, self._x, self._hints = np.split(data, [width, width + model.columns], axis=1)
        scores = np.array([row.scores for row in rows]).reshape(-1, columns)
        reports = np.array([row.reports for row in rows]).reshape(-1, columns)
        # With few reports, two looks may be one and the same.
        repeats = (reports[:, :-1] == reports[:, 1:]).sum(axis=0)
        is_distinct = 2 * repeats <= (reports[:, :-1] == reports[:, :-1]).sum(axis=0)
        self.looks = np.flatnonzero(is_distinct)
        self._scores = scores[:, [*self.looks, -1]]
        self.broke = (scores == BROKE).any(axis=1)
        is_unplaced = self.broke & ~(self._scores == BROKE).any(axis=1)
        self._scores[is_unplaced, (~np.isnan(self._scores[is_unplaced])).sum(axis=1)] = BROKE
        self.reached = (~np.isnan(self._scores)).sum(axis=1)
        self._places: dict[int, dict[int, int]] = {}

    @cached_property
    def chain(self) -> Chain:
        model = self.model
        kernel = model.kernel_for(self._x[self.reached > 0], self._scores[self.reached > 0, 0])
        weights = [hint.weight for hint in model.hints]
        return Chain(kernel, Inputs(self._x, self._hints), rescaled(self._scores), weights)

    def places(self, look: int) -> dict[int, int]:
        """For each row that has reached the look, how many had a better forecast when they were there."""
        if look not in self._places:
            rows = np.flatnonzero(self.reached > look)
            finals = np.where(self.broke[rows], -np.inf, self.chain.finals(rows, look))
            order = rows[np.argsort(-finals, kind="stable")]
            self._places[look] = dict(zip(order.tolist(), range(len(order)), strict=True))
        return self._places[look]

    def leaders(self) -> Array:
        """The points with the best forecasts, by all that is known of them."""
        finals = np.full(len(self.rows), -np.inf)
        for look in np.unique(self.reached[self.reached > 0]) - 1:
            rows = np.flatnonzero((self.reached == look + 1) & ~self.broke)
            finals[rows] = self.chain.finals(rows, look)
        return self.points[np.argsort(-finals, kind="stable")[:_LEADERS]]


class Model:
    """What it keeps between decisions saves time, and never changes an answer."""

    def __init__(self, sweep: Sweep, domain: Domain) -> None:
        self._sweep, self.domain = sweep, domain
        self._features = Features(domain)
        self.columns = len(self._features.axis_of_column)
        self._read: dict[str, tuple[TrialView, float, Row | None]] = {}
        self._data: dict[str, Array] = {}
        self._fitted: tuple[bytes, Kernel] | None = None
        self._table: Table | None = None
        self._table_is_of: Situation | None = None

    @cached_property
    def hints(self) -> list[Hint]:
        return hints_for(self._sweep, self.domain, self._features)

    def going_on(self, now: Situation, trials: list[TrialView]) -> list[TrialView]:
        """Those of these paused trials that deserve their next look, the furthest and best first."""
        table = self._table_of(now)
        rows = table.row_of
        scouts = {trial.id for number, trial in enumerate(now.trials) if is_scout(number)}
        reached, is_limited = table.reached.tolist(), _is_limited_by_trials(now)
        counts = [int((table.reached > look).sum()) for look in range(len(table.looks))]
        shares = [_GOING_ON_WHEN_FEW if is_limited else _GOING_ON[look] for look in table.looks]
        chosen = []
        for trial in trials:
            look = reached[rows[trial.id]] - 1 if trial.id in rows else -1
            if look < 0 or (look == 0 and trial.id in scouts and table.looks[look] < len(SHARES) - 1):
                chosen.append((-len(SHARES), 0, trial))
                continue
            # One that cannot be paused gets no second chance, so the doubt is in its favour.
            room = int(shares[look] * counts[look] + (_HEAD_START if trial.pausable else 1))
            if room and (place := table.places(look)[rows[trial.id]]) < room:
                chosen.append((-look, place, trial))
        return [trial for *_, trial in sorted(chosen, key=lambda each: each[:2])]

    def proposals(self, now: Situation) -> Iterator[Params]:
        """Best first. None at all while the quasi-random sequence should choose."""
        number, table = len(now.trials), self._table_of(now)
        rng = np.random.default_rng([now.search.seed, number])
        favourites = [point for hint in self.hints for point in hint.best]
        wanted = min(_STARTUP, now.search.trials // 3) if now.search.trials else _STARTUP
        if not favourites and (table.reached > 0).sum() < max(1, wanted):
            return
        anywhere = rng.random((_CANDIDATES, len(self.domain.axes)))
        if number % _SCOUT_EVERY == 0 and len(leaders := table.leaders()):
            is_redrawn = rng.random(anywhere.shape) < 0.25
            is_redrawn[:, number // _SCOUT_EVERY % anywhere.shape[1]] = True
            yield from map(self.domain.params_at, np.where(is_redrawn, anywhere, leaders[0]).tolist())
        if number < len(favourites) and self._sweep.earlier:
            yield self.domain.params_at(_in_turn([hint.best for hint in self.hints])[number])

        centres = np.array([*table.leaders(), *favourites[: max(0, _STARTUP - len(table.rows))]])
        # Steps of mixed sizes: the short ones refine a peak, the long ones find a better one next to it.
        steps = rng.uniform(0.05, 0.35, (_CANDIDATES, 1)) * rng.standard_normal(anywhere.shape)
        nearby = centres[rng.integers(len(centres), size=_CANDIDATES)] + steps
        points = np.vstack([anywhere, np.clip(nearby, 0, 1)])
        inputs = self._inputs(points)
        mean, std = table.chain.untried(inputs)
        tried = [data for trial in now.observed if (data := self._data_of(trial)) is not None]
        tried_x = np.array(tried)[:, points.shape[1] :][:, : self.columns] if tried else inputs.x[:0]
        least = _LEAST_GAP * max(1, len(tried)) ** (-1 / len(self.domain.axes))
        for row in np.argsort(-(mean + _OPTIMISM * std), kind="stable"):
            # Beside an earlier trial, another would only draw its luck again.
            if np.linalg.norm(tried_x - inputs.x[row], axis=1).min(initial=np.inf) >= least:
                yield self.domain.params_at(points[row].tolist())

    def kernel_for(self, x: Array, first_scores: Array) -> Kernel:
        count = max((count for count in _FIT_ON if count <= len(x)), default=0)
        unfitted = Kernel(self._features)
        if not count:
            return unfitted
        key = x[:count].tobytes() + first_scores[:count].tobytes()
        if self._fitted is None or self._fitted[0] != key:
            self._fitted = key, unfitted.fitted(x[:count], rescaled(first_scores[:count, None])[:, 0])
        return self._fitted[1]

    def _table_of(self, now: Situation) -> Table:
        if self._table and self._table_is_of is now:
            return self._table
        self._table_is_of = now
        read = [(trial, self._row_of(now, trial)) for trial in now.observed]
        trials = [trial for trial, row in read if row and self._data_of(trial) is not None]
        rows = [row for trial, row in read if row and trial.id in self._data]
        if (
            self._table is None
            or self._table.rows != rows
            or list(self._table.row_of) != [t.id for t in trials]
        ):
            width = len(self.domain.axes) + self.columns + len(self.hints)
            data = np.array([self._data[trial.id] for trial in trials]).reshape(-1, width)
            self._table = Table(self, trials, rows, data)
        return self._table

    def _row_of(self, now: Situation, trial: TrialView) -> Row | None:
        length = now.lengths.of(trial)
        known = self._read.get(trial.id)
        if known is None or known[0] is not trial or known[1] != length:
            points, is_complete = look_points(length, now.search.grace), trial.state == State.COMPLETED
            row = read_row(
                trial.curve, now.objective.sign, points, is_complete=is_complete, broke=trial.broke
            )
            known = self._read[trial.id] = trial, length, row
        return known[2]

    def _data_of(self, trial: TrialView) -> Array | None:
        """Its point, features and hints, end to end. None for a trial that lies outside the space."""
        if trial.id not in self._data and (point := self.domain.point_of(trial)) is not None:
            inputs = self._inputs(np.array([point]))
            self._data[trial.id] = np.concatenate([point, inputs.x[0], inputs.hints[0]])
        return self._data.get(trial.id)

    def _inputs(self, points: Array) -> Inputs:
        x = self._features.of(points)
        return Inputs(x, np.array([hint.of(x) for hint in self.hints]).reshape(-1, len(x)).T)


def _is_limited_by_trials(now: Situation) -> bool:
    """Whether `trials` will end the search long before its hours do."""
    trials, hours = now.search.trials, now.search.gpu_hours
    return trials is not None and (hours is None or trials * now.usual_training / 3 <= hours)


def _in_turn(lists: list[list[list[float]]]) -> list[list[float]]:
    return [each[place] for place in range(max(map(len, lists))) for each in lists if place < len(each)]
