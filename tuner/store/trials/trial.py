"""One trial's folder: claiming it, handing its checkpoint on, and deriving its state."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tuner.common.files import (
    move,
    names_in,
    publish_folder,
    read_json,
    size_of,
    temporary_beside,
    write_json,
)
from tuner.common.state import Outcome, Reason
from tuner.metrics.axis import Axis
from tuner.metrics.files import add_evaluations, damaged_lines, read_rows
from tuner.metrics.records import Row, Summary, last_numbers, summarise
from tuner.programs.pausing.journal import SAVES
from tuner.programs.program import Program
from tuner.space.formulas import worked_out
from tuner.space.names import config_again
from tuner.space.sweep import Params, Sweep
from tuner.store.paths import numbered, numbers_among
from tuner.store.records import AttemptRecord, Owner, TrialRecord
from tuner.store.trials.attempt import (
    CLAIM,
    CLEANED,
    END,
    OUTPUT,
    PREFIX,
    RELEASED,
    Attempt,
    Facts,
    read_facts,
)

EVALUATIONS = "eval.jsonl"  # in the output folder, by `tune eval --follow`
MARK = "stopped.json"  # in the trial's folder: it is to go no further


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
        """The spec for these values.

        Formulas are worked out again, since a repeat or `tune add` may have changed what they use.
        """
        params = params | worked_out(program.sweep.formulas, params)
        return cls(*program.trial_name(params), program.identity(params), confirms)

    @property
    def id(self) -> str:
        return f"{self.config}/{self.run}"

    def again(self, number: int) -> "TrialSpec":
        """The same values as the `number`th trial, where those before it were set apart."""
        return replace(self, config=config_again(self.config, number))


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
        self,
        spec: TrialSpec,
        number: int,
        owner: Owner,
        sweep: str,
        version: int,
        axis: Axis | None = None,
        why: str = "",
        fingerprint: str = "",
    ) -> Attempt | None:
        """Create attempt `number`, unless someone else has. The caller knows that the one before is over."""
        if number == 1:
            self._create(spec)
        attempt = Attempt(self.folder, number)
        claim = {"owner": asdict(owner), "sweep": sweep, "version": version, "started": time.time()}
        claim["fingerprint"] = fingerprint
        claim |= ({"axis": asdict(axis)} if axis else {}) | ({"why": why} if why else {})
        return attempt if publish_folder(attempt.folder, {CLAIM: json.dumps(claim) + "\n"}) else None

    def _create(self, spec: TrialSpec) -> None:
        if not self.folder.exists():
            publish_folder(self.folder, {"trial.json": json.dumps(asdict(spec), indent=1) + "\n"})

    def mark_stopped(self, spec: TrialSpec, why: str) -> None:
        """Ask for the trial to go no further. The worker that runs it, now or later, ends it."""
        self._create(spec)
        write_json(self.folder / MARK, {"why": why})

    def hand_over(self, attempt: Attempt, parent: "Trial | None" = None) -> Attempt | None:
        """Give a new attempt the newest checkpoint and its metrics, and delete what that supersedes.

        Returns the attempt that they came from.
        """
        earlier = [other for other in self.all_attempts() if other.number < attempt.number]
        inherited = parent.all_attempts() if parent else []
        for tries_left in reversed(range(attempt.number)):  # each stale worker can move them once
            source = _newest_with_checkpoints(inherited + earlier)
            try:
                attempt.take_over(source)
                break
            except FileNotFoundError:
                if not tries_left:
                    raise
        self.output_folder.mkdir(exist_ok=True)
        # A successor that came before our copy was whole may be reading from an earlier attempt.
        if earlier and not attempt.is_superseded():
            since = source.number if source in earlier and source else 1
            for other in earlier[max(0, since - 2) :]:
                other.trim()
        return source

    def link_earlier_checkpoints(self, attempt: Attempt, *, even_if_alive: bool) -> None:
        """Keep the paths of earlier attempts' checkpoints valid, since a program may have noted one.

        A program whose worker has just been given up for dead could write through the link.
        """
        for number in range(1, attempt.number) if names_in(attempt.checkpoints) else ():
            other = Attempt(self.folder, number)
            if even_if_alive or number < attempt.number - 1 or END in names_in(other.folder):
                temporary = temporary_beside(other.checkpoints)
                temporary.symlink_to(os.path.relpath(attempt.checkpoints, other.folder))
                move(temporary, other.checkpoints)

    def checkpoint_places(self) -> list[Path]:
        """The folders that hold only checkpoints, with the half-made copies that killed workers leave."""
        patterns = ("attempt-*/checkpoints", "attempt-*/.tmp-*", f"{SAVES}/*")
        found = (path for pattern in patterns for path in self.folder.glob(pattern))
        return [path for path in found if path.is_dir() and not path.is_symlink()]

    def checkpoint_bytes(self, named: Mapping[Path, list[Path]]) -> int:
        """The size of the trial's checkpoints.

        `named` are those of `program.checkpoint`, with their files.
        """
        places = self.checkpoint_places()
        files = (
            file for each in named.values() for file in each if not any(map(file.is_relative_to, places))
        )
        return sum(map(size_of, [*places, *files]))

    def delete_checkpoints(self, last_attempt: int, named: Mapping[Path, list[Path]]) -> None:
        """Delete the trial's checkpoints, unless it has been taken up again since that attempt."""
        attempts = self.all_attempts()
        if len(attempts) != last_attempt:
            return
        for checkpoint, files in named.items():
            for file in files:
                file.unlink(missing_ok=True)
            for folder, _, _ in os.walk(checkpoint, topdown=False):
                with suppress(OSError):  # it holds a log
                    Path(folder).rmdir()
        for attempt in attempts:
            attempt.delete_checkpoints()
        for place in [*self.checkpoint_places(), self.folder / SAVES]:
            shutil.rmtree(place, ignore_errors=True)
        (attempts[-1].folder / CLEANED).touch()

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
        attempts = reversed(self.all_attempts())
        return next((each for each in attempts if each.metrics_file.name in names_in(each.folder)), None)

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
            move(temporary, link)
            linked = newest

    def damage_before(self, attempt: Attempt) -> int:
        return sum(
            damaged_lines(Attempt(self.folder, number).metrics_file) for number in range(1, attempt.number)
        )


def _newest_with_checkpoints(attempts: list[Attempt]) -> Attempt | None:
    """The last attempt that has checkpoints. They only move forward, so looking in order misses none."""
    found = [attempt for attempt in attempts if attempt.checkpoints.name in names_in(attempt.folder)]
    return next((attempt for attempt in reversed(found) if not attempt.checkpoints.is_symlink()), None)


def unstarted(spec: TrialSpec, sweep: Sweep) -> TrialRecord:
    return TrialRecord(spec.run, spec.config, spec.params, sweep.name, confirms=spec.confirms)


def read_trial(out: Path, spec: TrialSpec, sweep: Sweep) -> TrialRecord:
    """A trial's state, from its files alone. Paths are strings here: listings call this 10,000 times."""
    record, folder = unstarted(spec, sweep), f"{out}/{spec.id}"
    names = names_in(folder)
    if MARK in names:
        record.mark = read_json(f"{folder}/{MARK}")["why"]
        record.state = record.state_in()
    numbers = numbers_among(names, PREFIX)
    if not numbers:
        return record
    for number in numbers:
        attempt = f"{folder}/{PREFIX}{number}"
        facts = read_facts(attempt)
        if number == numbers[0]:
            record.why, record.first_started = facts.why, facts.started
        record.redone_seconds += facts.redone * (record.seconds - record.redone_seconds)
        record.cut_off_seconds = max(record.cut_off_seconds, record.redone_seconds)
        record.seconds += facts.seconds
        record.gpu_hours += facts.gpu_hours
        is_lost = facts.outcome == Outcome.FAILED or (number != numbers[-1] and facts.outcome is None)
        is_lost |= facts.outcome == Outcome.INTERRUPTED and facts.reason != Reason.PAUSE
        record.cut_off_seconds += is_lost * facts.seconds
        _add_measurements(record, facts)
    record.attempts, record.note = numbers[-1], facts.note
    _set_state(record, attempt, facts)
    _set_results(record, folder, facts, sweep.search.metric)
    if wanted := sweep.search.numbers:
        is_known = facts.numbers is not None and facts.numbers.keys() >= set(wanted).intersection(record.keys)
        record.numbers = facts.numbers if is_known else last_numbers(Trial(Path(folder)).rows(), wanted)
    record.other_bytes = facts.other_bytes
    if facts.checkpoint_bytes and CLEANED not in names_in(attempt):
        record.checkpoint_bytes = facts.checkpoint_bytes
    return record


def _add_measurements(record: TrialRecord, facts: Facts) -> None:
    """Take in what one more attempt showed of the machine that it ran on."""
    if facts.has_reported or not record.gpu:
        record.gpu = facts.gpu
    record.peak_memory = max(record.peak_memory, facts.peak_memory)
    record.memory_needed = max(record.memory_needed, facts.memory_needed)
    if (timing := facts.timing) and (before := record.timing):
        save = before.save if timing.save is None else timing.save
        timing = replace(timing, save=save, wait_ratio=max(timing.wait_ratio, before.wait_ratio))
    record.timing = timing or record.timing


def _set_state(record: TrialRecord, attempt: str, facts: Facts) -> None:
    record.owner, record.outcome = facts.owner, facts.outcome or Outcome.RUNNING
    record.started, record.fingerprint = facts.started, facts.fingerprint
    record.version = facts.version if facts.sweep == record.sweep else 0
    is_silent = record.outcome == Outcome.COMPLETED and not (facts.summary and facts.summary.curve_epochs)
    if (is_silent or record.outcome in (Outcome.FAILED, Outcome.RUNNING)) and RELEASED in names_in(attempt):
        record.retry = True
    else:
        record.cause, record.reason, record.detail = facts.cause, facts.reason, facts.detail
        record.retry = facts.retry
    record.state = record.state_in()


def _set_results(record: TrialRecord, folder: str, facts: Facts, metric: str) -> None:
    summary = facts.summary
    # Epochs without the metric may have been evaluated since, by `tune eval --follow`.
    has_gaps = summary and len(summary.curve_epochs) < summary.epochs
    if not summary or summary.metric != metric or (has_gaps and Path(folder, OUTPUT, EVALUATIONS).exists()):
        fresh = Trial(Path(folder)).summary(metric, still_written=facts.outcome is None)
        summary = replace(fresh, damaged=summary.damaged) if summary else fresh
    record.epochs, record.keys, record.damaged_lines = summary.epochs, summary.keys, summary.damaged
    record.counting = summary.counting
    record.curve = list(zip(summary.curve_epochs, summary.curve_values, strict=True))
