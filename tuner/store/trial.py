"""One trial's folder: claiming it, handing its checkpoint on, and deriving its state."""

import json
import os
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tuner.files import publish_folder, temporary_beside
from tuner.metrics import Row, Summary, add_evaluations, read_rows, summarise
from tuner.programs.program import Program
from tuner.progress import Axis
from tuner.space.sweep import Params
from tuner.state import Outcome, trial_state
from tuner.store.attempt import CLAIM, OUTPUT, PREFIX, RELEASED, Attempt, Facts, read_facts
from tuner.store.paths import numbered
from tuner.store.records import AttemptRecord, Owner, TrialRecord
from tuner.store.reports import damaged_lines

EVALUATIONS = "eval.jsonl"  # in the output folder, by `tune eval --follow`


@dataclass(frozen=True, slots=True)
class TrialSpec:
    """A trial that a sweep wants, whether or not it has started."""

    run: str
    config: str
    params: Params
    confirms: str | None = None
    parent: str | None = None  # the id of a shorter trial whose checkpoint it starts from

    @classmethod
    def of(cls, program: Program, params: Params, confirms: str | None = None) -> "TrialSpec":
        return cls(*program.trial_name(params), program.identity(params), confirms)

    @property
    def id(self) -> str:
        return f"{self.config}/{self.run}"


@dataclass(frozen=True)
class Trial:
    folder: Path

    @property
    def out(self) -> Path:
        return self.folder.parent.parent

    @property
    def output_folder(self) -> Path:
        return self.folder / OUTPUT

    def all_attempts(self) -> list[Attempt]:
        return [Attempt(self.folder, number) for number in numbered(self.folder, PREFIX)]

    def attempts(self) -> list[AttemptRecord]:
        attempts = self.all_attempts()
        return [attempt.record(is_last=attempt is attempts[-1]) for attempt in attempts]

    def claim(
        self, spec: TrialSpec, number: int, owner: Owner, sweep: str, version: int, axis: Axis | None = None
    ) -> Attempt | None:
        """Create attempt `number`, unless someone else has. The caller knows that the one before is over."""
        if not self.folder.exists():
            publish_folder(self.folder, {"trial.json": json.dumps(asdict(spec), indent=1) + "\n"})
        attempt = Attempt(self.folder, number)
        claim = {"owner": asdict(owner), "sweep": sweep, "version": version, "started": time.time()}
        claim |= {"axis": asdict(axis)} if axis else {}
        return attempt if publish_folder(attempt.folder, {CLAIM: json.dumps(claim) + "\n"}) else None

    def hand_over(self, attempt: Attempt, parent: "Trial | None" = None) -> Attempt | None:
        """Give a new attempt the newest checkpoint and its metrics, and delete what that supersedes.

        Returns the attempt that they came from.
        """
        earlier = [other for other in self.all_attempts() if other.number < attempt.number]
        inherited = parent.all_attempts() if parent else []
        source = _newest_with_checkpoints(inherited + earlier)
        attempt.take_over(source)
        self.output_folder.mkdir(exist_ok=True)
        # A successor that came before our copy was whole may be reading from an earlier attempt.
        if not attempt.is_superseded():
            for other in earlier:
                other.delete_checkpoints()
        return source

    def checkpoint_folder(self) -> Path | None:
        attempt = _newest_with_checkpoints(self.all_attempts())
        return attempt.checkpoints if attempt else None

    def rows(self) -> list[Row]:
        return self._rows(still_written=True)[0]

    def summary(self, metric: str, *, still_written: bool) -> Summary:
        attempt = self._newest_started()
        if attempt and not (self.output_folder / EVALUATIONS).exists():
            return attempt.summary(metric, still_written=still_written)
        rows, damaged = self._rows(still_written=still_written)
        return summarise(rows, metric, damaged)

    def _rows(self, *, still_written: bool) -> tuple[list[Row], int]:
        attempt = self._newest_started()
        rows, damaged = attempt.rows(still_written=still_written) if attempt else ([], 0)
        evaluations, _ = read_rows(self.output_folder / EVALUATIONS)
        return add_evaluations(rows, evaluations), damaged

    def _newest_started(self) -> Attempt | None:
        return next((each for each in reversed(self.all_attempts()) if each.metrics_file.exists()), None)

    def log_stem(self, owner: Owner) -> str:
        return f"{self.folder}_{owner.job}"

    def log_files(self) -> list[Path]:
        """Standard output and error of each job that ran the trial, oldest first."""
        stems = dict.fromkeys(self.log_stem(attempt.owner) for attempt in self.attempts())
        paths = (Path(stem + ending) for stem in stems for ending in (".stdout", ".stderror"))
        return [path for path in paths if path.exists()]

    def link_classic_log(self, job_name: str) -> None:
        """Point tmps/JOB_NAME/checkpoints/log.txt at the newest attempt's."""
        link = self.out / "tmps" / job_name / "checkpoints" / "log.txt"
        link.parent.mkdir(parents=True, exist_ok=True)
        linked = None
        # Looking again mends the link when a stale worker was held up between looking and linking.
        while (newest := self._newest_started()) != linked and newest:
            temporary = temporary_beside(link)
            temporary.symlink_to(os.path.relpath(newest.classic_log, link.parent))
            temporary.replace(link)
            linked = newest

    def damage_before(self, attempt: Attempt) -> int:
        return sum(
            damaged_lines(Attempt(self.folder, number).metrics_file) for number in range(1, attempt.number)
        )


def _newest_with_checkpoints(attempts: list[Attempt]) -> Attempt | None:
    return next((attempt for attempt in reversed(attempts) if attempt.checkpoints.is_dir()), None)


def read_trial(out: Path, spec: TrialSpec, sweep: str, metric: str) -> TrialRecord:
    """A trial's state, from its files alone. Paths are strings here: listings call this 10,000 times."""
    record = TrialRecord(spec.run, spec.config, spec.params, sweep, confirms=spec.confirms)
    folder = f"{out}/{spec.id}"
    numbers = numbered(folder, PREFIX)
    if not numbers:
        return record
    for number in numbers:
        attempt = f"{folder}/{PREFIX}{number}"
        facts = read_facts(attempt)
        if facts.started_over:
            record.cut_off_seconds = record.seconds
        if facts.note and (number == numbers[-1] or not facts.pausable):
            record.note = facts.note
        record.seconds += facts.seconds
        record.gpu_hours += facts.gpu_hours
        record.pausable &= facts.pausable
        is_lost = facts.outcome == Outcome.FAILED or (number != numbers[-1] and facts.outcome is None)
        record.cut_off_seconds += (is_lost or facts.outcome == Outcome.INTERRUPTED) * facts.seconds
    record.attempts = numbers[-1]
    _set_state(record, attempt, facts)
    _set_results(record, folder, facts, metric)
    return record


def _set_state(record: TrialRecord, attempt: str, facts: Facts) -> None:
    record.owner, record.outcome = facts.owner, facts.outcome or Outcome.RUNNING
    record.version = facts.version if facts.sweep == record.sweep else 0
    is_silent = record.outcome == Outcome.COMPLETED and not (facts.summary and facts.summary.curve_epochs)
    if (is_silent or record.outcome in (Outcome.FAILED, Outcome.RUNNING)) and Path(
        attempt, RELEASED
    ).exists():
        record.retry = True
    else:
        record.cause, record.reason, record.detail = facts.cause, facts.reason, facts.detail
        record.retry = facts.retry
    record.state = trial_state(record.outcome, retry=record.retry)


def _set_results(record: TrialRecord, folder: str, facts: Facts, metric: str) -> None:
    summary = facts.summary
    # Epochs without the metric may have been evaluated since, by `tune eval --follow`.
    has_gaps = summary and len(summary.curve_epochs) < summary.epochs
    if not summary or summary.metric != metric or (has_gaps and Path(folder, OUTPUT, EVALUATIONS).exists()):
        fresh = Trial(Path(folder)).summary(metric, still_written=facts.outcome is None)
        summary = replace(fresh, damaged=summary.damaged) if summary else fresh
    record.epochs, record.keys, record.damaged_lines = summary.epochs, summary.keys, summary.damaged
    record.curve = list(zip(summary.curve_epochs, summary.curve_values, strict=True))
