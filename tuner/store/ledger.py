"""A worker's view of its sweep. It rereads only what can have changed, so claims stay cheap."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from tuner.search.history import TrialView
from tuner.search.samplers.grid import start_rank
from tuner.state import OPEN, Outcome, State, trial_state
from tuner.store.history import related_trials, view_of
from tuner.store.reading import read_trials
from tuner.store.records import TrialRecord
from tuner.store.sweeps import SweepFolder, Version
from tuner.store.trial import TrialSpec, read_trial


class Ledger:
    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self._load(folder.latest_number())
        self.refresh()

    def _load(self, number: int) -> None:
        self.version = self.folder.version(number)
        self._unchanged_since = self._first_like(self.version)
        self.specs: dict[str, TrialSpec] = {}
        self.records: dict[str, TrialRecord] = {}
        self.open: dict[str, TrialRecord] = {}  # started, and not ended for good
        self.settled: list[TrialRecord] = []  # ended for good in this version
        self._worked_in: set[int] = set()  # versions in which a trial completed with a result
        self.attempts = 0
        self.proposed = 0
        self._views: dict[str, TrialView] = {}
        self._unclaimed: list[str] = []  # proposed, and not started
        self._others: list[TrialView] | None = None
        dropped = set(self.version.dropped)
        unstarted = self._add([spec for spec in self.folder.planned(number) if spec.id not in dropped])
        if starts := self.version.sweep.search.start:
            unstarted.sort(key=lambda trial_id: start_rank(starts, self.specs[trial_id].params))
        self._queue = deque(unstarted)

    def _first_like(self, version: Version) -> int:
        """The version since which the program, and what the entry says of it, have been the same."""
        for number in range(version.number - 1, 0, -1):
            then = self.folder.version(number)
            if (then.code, then.sweep.program) != (version.code, version.sweep.program):
                return number + 1
        return 0

    def _add(self, specs: list[TrialSpec]) -> list[str]:
        """Returns the ids of those that have not started."""
        specs = [spec for spec in specs if spec.id not in self.specs]
        for spec, record in zip(specs, read_trials(self.folder.out, specs, self.version.sweep), strict=True):
            self.specs[spec.id] = spec
            self._note(record)
        return [spec.id for spec in specs if not self.records[spec.id].attempts]

    def _note(self, record: TrialRecord) -> None:
        before = self.records.get(record.id)
        self.attempts += record.attempts - (before.attempts if before else 0)
        self.records[record.id] = record
        record.pausable |= record.version < self._unchanged_since  # that may have been mended
        self._views[record.id] = view_of(record, self.version.gpus)
        if record.state == State.COMPLETED and record.curve and record.version:
            self._worked_in.add(record.version)
        if record.state not in OPEN:
            self.open.pop(record.id, None)
            if record.version == self.version.number and (not before or before.state in OPEN):
                self.settled.append(record)
        elif record.attempts:
            self.open[record.id] = record

    def reread(self, trial_id: str) -> TrialRecord:
        sweep = self.version.sweep
        self._note(read_trial(self.folder.out, self.specs[trial_id], sweep.name, sweep.search.metric))
        return self.records[trial_id]

    def refresh(self) -> None:
        if (latest := self.folder.latest_number()) != self.version.number:
            self._load(latest)
        proposals = self.folder.proposals(after=self.proposed)
        self.proposed += len(proposals)
        self._unclaimed += self._add(proposals)
        for trial_id in list(self.open):
            self.reread(trial_id)
        self._unclaimed = [each for each in self._unclaimed if not self.reread(each).attempts]
        # Workers start these in order, so what follows an unstarted trial is unstarted too.
        while self._queue and self.reread(self._queue[0]).attempts:
            self._queue.popleft()

    def has_worked(self) -> bool:
        """Whether a trial has completed with the present code, data and image."""
        now = self.version
        earlier = map(self.folder.version, self._worked_in - {now.number})
        return now.number in self._worked_in or any(
            (then.code, then.data, then.image) == (now.code, now.data, now.image) for then in earlier
        )

    def running(self) -> list[TrialRecord]:
        return [record for record in self.open.values() if record.state == State.RUNNING]

    def history(self, given_up: frozenset[str] = frozenset()) -> list[TrialView]:
        """For the search. Trials in `given_up` have lost their worker, so they are pending again."""
        if self._others is None:
            search = self.version.sweep.search
            self._others = (
                []
                if search.is_plain_grid and not search.confirm
                else related_trials(self.folder.out, self.version)
            )
        others = [trial for trial in self._others if trial.id not in self.records]
        return self._views_of(self.records, given_up) + others

    def front(self, given_up: frozenset[str]) -> list[TrialView]:
        """The history without the trials that have ended, and those behind the head of the queue."""
        return self._views_of([*self.open, *self._unclaimed, *islice(self._queue, 1)], given_up)

    def _views_of(self, ids: Iterable[str], given_up: frozenset[str]) -> list[TrialView]:
        views = (self._views[each] for each in ids)
        return [
            replace(view, state=trial_state(Outcome.LOST)) if view.id in given_up else view for view in views
        ]
