"""Fits the model to a history, and keeps what the next decision can use again."""

from tuner.search.auto.fitting import Fit
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.stages import CurveCache, StageTable
from tuner.search.auto.valuation import Valuation
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.situation import Situation

_STARTUP = 8  # quasi-random trials before the model has a say


class Model:
    def __init__(self, domain: Domain) -> None:
        self._curves = CurveCache(domain)
        self._fitted: tuple[bytes, Kernel] | None = None
        self._latest: tuple[list[TrialView], Valuation] | None = None

    def valuation(self, now: Situation, may_start: bool) -> Valuation | None:
        """None while too little is known. Once no trial may start, any result will do."""
        wanted = min(_STARTUP, now.search.trials // 3) if now.search.trials else _STARTUP
        is_starting_up = may_start and sum(trial.has_result for trial in now.observed) < wanted
        if is_starting_up or not self._curves.domain.axes:
            return None
        if self._latest and self._latest[0] == list(now.history):
            return self._latest[1]
        table = StageTable(self._curves, now)
        if not table.reached[~table.broke].any():
            return None
        data = table.for_fitting()
        digest = b"".join(part.tobytes() for part in (data.x, data.times, data.trial, data.stage, data.y))
        if self._fitted is None or self._fitted[0] != digest:
            self._fitted = digest, Fit(data, self._curves.features).best()
        self._latest = list(now.history), Valuation(self._curves, now, table, self._fitted[1])
        return self._latest[1]
