"""`grid`: the trials that were planned at submission, in their order."""

from collections.abc import Sequence

from tuner.search.domain import has_values
from tuner.search.history import Run
from tuner.search.samplers import Sampler
from tuner.search.study import Study
from tuner.space.sweep import Params


def start_rank(starts: Sequence[Params], params: Params) -> int:
    """A key that puts the trials that match a point of `search.start` first, in those points' order."""
    return next((rank for rank, start in enumerate(starts) if has_values(params, start)), len(starts))


class GridSampler(Sampler):
    def starting_point(self, study: Study) -> Run | None:
        matches = (t for start in self.search.start for t in study.waiting if has_values(t.params, start))
        return next((Run(trial.id, "It is a point of search.start.") for trial in matches), None)

    def next_step(self, study: Study) -> Run:
        return Run(study.waiting[0].id, "" if study.sweep.stage else "It is a point of the grid.")

    def has_untried(self, study: Study) -> bool:
        return False

    def most_left(self, study: Study) -> float:
        return len(study.waiting)
