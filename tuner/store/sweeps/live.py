"""A sweep's trials as a worker keeps them in memory, refreshed from the index so that this stays cheap."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from tuner.common.state import OPEN, Outcome, State, trial_state
from tuner.metrics.axis import Counting
from tuner.search.history import TrialView
from tuner.search.samplers.grid import start_rank
from tuner.store.reading import proposals_in, read_trials, without_collecting
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.history import held_back, related_trials, view_of
from tuner.store.sweeps.index import Index, stamp_of
from tuner.store.sweeps.speeds import is_on, speed_gpu, speeds_of, without
from tuner.store.trials.trial import TrialSpec, read_trial


class LiveSweep:
    """The latest version of a sweep and a record of each trial. Only trials that count reach the search."""

    def __init__(self, folder: SweepFolder, *, posts: bool = False) -> None:
        """With `posts` it adds what it reads to the index. Without, it never writes."""
        self.folder, self._posts = folder, posts
        self._load(folder.latest_number())
        self.refresh()

    def _load(self, number: int) -> None:
        self.version = self.folder.version(number)
        self._unchanged_since = self._first_like(self.version)
        self._index = Index(self.folder.path, self.version.sweep)
        self.specs: dict[str, TrialSpec] = {}
        self.records: dict[str, TrialRecord] = {}
        self.open: dict[str, TrialRecord] = {}  # started, and not ended for good
        self.settled: list[TrialRecord] = []  # ended for good in this version
        self._worked_in: set[int] = set()  # versions in which a trial completed with a result
        self._is_alike = {number: True}  # by version: whether it had the present code, data and image
        self.counting = Counting()  # how the program counts: the first answers that its trials gave
        self.attempts = 0
        self.proposed = 0
        self._proposal_of: dict[str, int] = {}
        self._views: dict[str, TrialView] = {}
        self._early: dict[str, TrialRecord] = {}  # from the index, of trials that we do not have yet
        self._unposted: dict[str, TrialRecord] = {}
        self._unclaimed: list[str] = []  # proposed or added by the user, and not started
        self._others: list[TrialView] | None = None
        self._turn = 0
        dropped = set(self.version.dropped)
        with without_collecting():
            self._early = self._index.news()
            unstarted = self._add([spec for spec in self.folder.planned(number) if spec.id not in dropped])
        if starts := self.version.sweep.search.start:
            unstarted.sort(key=lambda trial_id: start_rank(starts, self.specs[trial_id].params))
        self._unclaimed = [each for each in unstarted if each in self.version.added]
        self._queue = deque(each for each in unstarted if each not in self._unclaimed)

    def _first_like(self, version: Version) -> int:
        """The version since which the program, and what the entry says of it, have been the same."""
        for number in range(version.number - 1, 0, -1):
            then = self.folder.version(number)
            if (then.code, then.sweep.program) != (version.code, version.sweep.program):
                return number + 1
        return 0

    def _add(self, specs: list[TrialSpec]) -> list[str]:
        """Take in the specs that are new, and return the ids of those that have not started."""
        specs = list({spec.id: spec for spec in specs if spec.id not in self.specs}.values())
        self.specs |= {spec.id: spec for spec in specs}
        unknown = [spec for spec in specs if spec.id not in self._early]
        read = {record.id: record for record in self._read(unknown)}
        for spec in specs:
            self._note(read.get(spec.id) or self._early.pop(spec.id))
        return [spec.id for spec in specs if self._is_unstarted(spec.id)]

    def _read(self, specs: list[TrialSpec]) -> list[TrialRecord]:
        out, sweep = self.folder.out, self.version.sweep
        records = (
            read_trials(out, specs, sweep) if specs[8:] else [read_trial(out, spec, sweep) for spec in specs]
        )
        self._unposted |= {record.id: record for record in records if record.attempts or record.mark}
        return records

    def _is_unstarted(self, trial_id: str) -> bool:
        record = self.records[trial_id]
        return not (record.attempts or record.mark) and self.version.counts(record)

    def _note(self, record: TrialRecord) -> None:
        before = self.records.get(record.id)
        self.attempts += record.attempts - (before.attempts if before else 0)
        self.records[record.id] = record
        if not self.version.counts(record):
            self._views.pop(record.id, None)
            self.open.pop(record.id, None)
            return
        self._views[record.id] = view_of(record, self.version.gpus, is_added=record.id in self.version.added)
        may_be_mended = record.version < self._unchanged_since
        if record.counting and not may_be_mended and not (self.counting.is_known and self.counting.per_epoch):
            self.counting = self.counting.filled(record.counting)
        if record.state == State.COMPLETED and record.curve and record.version:
            self._worked_in.add(record.version)
        if record.state not in OPEN:
            self.open.pop(record.id, None)
            if record.version == self.version.number and (not before or before.state in OPEN):
                self.settled.append(record)
        elif record.attempts:
            self.open[record.id] = record

    def reread(self, trial_id: str) -> TrialRecord:
        self._note(*self._read([self.specs[trial_id]]))
        return self.records[trial_id]

    def post(self) -> None:
        if self._posts and self._unposted:
            self._index.post(self._unposted.values(), self._proposal_of)
        self._unposted = {}

    def note_proposal(self, spec: TrialSpec) -> None:
        """Take in a trial that this worker has just proposed."""
        self.proposed += 1
        self._proposal_of[spec.id] = self.proposed
        self._unclaimed += self._add([spec])

    def refresh(self, *, thorough: bool = False) -> None:
        """Take in what has changed. `thorough` also checks each open trial's files, at one call for each."""
        if (latest := self.folder.latest_number()) != self.version.number:
            self._load(latest)
        with without_collecting():
            self._take_news()
            self._take_proposals(thorough)
        if thorough:
            self._check_all()
        else:
            self._check_some()
        self._unclaimed = [each for each in self._unclaimed if self._is_still_unstarted(each)]
        # Workers start these in order, so what follows an unstarted trial is unstarted too.
        while self._queue and not self._is_still_unstarted(self._queue[0]):
            self._queue.popleft()
        self.post()
        if self._posts:
            self._index.merge()

    def _is_still_unstarted(self, trial_id: str) -> bool:
        if self._is_unstarted(trial_id):
            self.reread(trial_id)
        return self._is_unstarted(trial_id)

    def _take_news(self) -> None:
        for trial_id, record in self._index.news().items():
            if trial_id not in self.records:
                self._early[trial_id] = record
            elif stamp_of(record) > stamp_of(self.records[trial_id]):
                self._note(record)

    def _take_proposals(self, thorough: bool) -> None:
        if thorough:
            self.folder.forget_missing_proposals()
        proposals = self.folder.proposals(self.proposed, proposals_in(self._index, self._early))
        self._proposal_of |= {spec.id: number for number, spec in enumerate(proposals, self.proposed + 1)}
        self.proposed += len(proposals)
        self._unclaimed += self._add(proposals)

    def _check_some(self) -> None:
        """Read again the running trials that are not in the index, and one other in case a post was lost."""
        oldest = math.inf if self._index.is_broken else max(1, self._unchanged_since)
        ids = [record.id for record in self.running() if record.version < oldest]
        self._turn += 1
        for trial_id in {*ids, *islice(self.open, (at := self._turn % (len(self.open) or 1)), at + 1)}:
            self.reread(trial_id)

    def _check_all(self) -> None:
        for record in read_trials(
            self.folder.out, list(self.specs.values()), self.version.sweep, self.records
        ):
            if record is not self.records[record.id] and record != self.records[record.id]:
                self._note(record)
                self._unposted[record.id] = record

    def has_worked(self) -> bool:
        """Whether a trial has completed with the present code, data and image."""
        now = self.version
        for number in self._worked_in - self._is_alike.keys():
            then = self.folder.version(number)
            self._is_alike[number] = (then.code, then.data, then.image) == (now.code, now.data, now.image)
        return any(self._is_alike[number] for number in self._worked_in)

    def running(self) -> list[TrialRecord]:
        return [record for record in self.open.values() if record.state == State.RUNNING]

    def history(self, given_up: frozenset[str] = frozenset()) -> list[TrialView]:
        """The trials as the search sees them. Those in `given_up` lost their worker, and count as pending."""
        if self._others is None:
            search = self.version.sweep.search
            self._others = (
                []
                if search.is_plain_grid and not search.confirm
                else related_trials(self.folder.out, self.version)
            )
        others = [trial for trial in self._others if trial.id not in self.records]
        return self._with_comparable_speeds(self._views_of(self._views, given_up) + others)

    def _with_comparable_speeds(self, views: list[TrialView]) -> list[TrialView]:
        if not (speeds := speeds_of(self.version.sweep)):
            return views
        gpu = speed_gpu(self.version.request, filter(self.version.counts, self.records.values()))
        elsewhere = {trial.id for trial in self.records.values() if not is_on(gpu, trial)}
        return [replace(v, numbers=without(speeds, v.numbers)) if v.id in elsewhere else v for v in views]

    def front(self, given_up: frozenset[str]) -> list[TrialView]:
        """The history without the trials that have ended, and those behind the head of the queue."""
        return self._views_of([*self.open, *self._unclaimed, *islice(self._queue, 1)], given_up)

    def _views_of(self, ids: Iterable[str], given_up: frozenset[str]) -> list[TrialView]:
        def lost(view: TrialView) -> TrialView:
            return replace(view, state=trial_state(Outcome.LOST, marked=bool(self.records[view.id].mark)))

        views = (lost(self._views[each]) if each in given_up else self._views[each] for each in ids)
        return [
            held_back(view, self.open[view.id], self.counting) if view.id in self.open else view
            for view in views
        ]
