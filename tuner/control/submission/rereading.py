"""Reads again what trials printed and wrote, once the entry has corrected how that is read or judged.

The newest attempt of each trial gets the new records, and the ending that they call for. No worker may be
writing there, so this is for trials that are not running.
"""

import json
import shutil
from dataclasses import asdict
from functools import cache
from itertools import chain
from typing import Any

from tuner.cluster.backend import Backends
from tuner.common.files import names_in, read_json, write_json, write_text
from tuner.common.state import Cause, Outcome, Reason, State
from tuner.metrics.axis import Counting
from tuner.metrics.files import records_of
from tuner.metrics.progress import Points
from tuner.metrics.records import Row
from tuner.metrics.sources.again import read_again
from tuner.programs.pausing.journal import forget_points
from tuner.space.program import MetricsSpec
from tuner.space.sweep import Sweep
from tuner.store.reading import read_sweep_trials
from tuner.store.records import TrialRecord
from tuner.store.sweeps import index
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.attempt import BEAT, CLAIM, END, Attempt, read_facts
from tuner.store.trials.trial import Trial
from tuner.workspace.working_folder import WorkingFolder

READ_AS = "read-as.json"  # in an attempt that was read again: by which settings
FIRST_READING = "first-reading.jsonl"  # the records that it had before, which may be the program's own
NOTHING_READ = "program.metrics reads no value of the metric from what it printed and wrote"


def _reading(sweep: Sweep) -> dict[str, Any]:
    program, search = sweep.program, sweep.search
    read_by = {"metrics": asdict(program.metrics), "progress": asdict(program.progress)}
    return read_by | {"metric": search.metric, "goal": search.goal if search.stops_early else None}


def would_misread(old: Sweep, new: Sweep) -> bool:
    """Whether a worker that goes by `old` could take wrong records, or stop a trial, by `new`."""
    keys = ("metrics", "progress", *(("metric", "goal") if old.search.stops_early else ()))
    return any(_reading(old)[key] != _reading(new)[key] for key in keys)


def reread(folder: SweepFolder, version: Version) -> int:
    """Bring the trials that count up to the version's way of reading. Returns how many needed it."""
    wanted, version_at = _reading(version.sweep), cache(folder.version)
    if all(_reading(version_at(number).sweep) == wanted for number in range(1, folder.latest_number() + 1)):
        return 0
    trials = [
        each for each in read_sweep_trials(folder, version.sweep) if each.version and version.counts(each)
    ]
    dead = Backends().dead_among(each.owner for each in trials if each.owner and each.state == State.RUNNING)
    trials = [each for each in trials if each.state != State.RUNNING or each.owner in dead]
    counting, done = Counting(), 0
    # Those that ran to their end come first, since they show best how the program counts.
    for record in sorted(trials, key=lambda each: each.outcome not in (Outcome.COMPLETED, Outcome.FAILED)):
        attempts = reversed(Trial(folder.out / record.id).all_attempts())
        attempt = next((each for each in attempts if each.metrics_file.exists()), None)
        if attempt is None:
            continue
        then = version_at(read_facts(attempt.folder).version)
        if (read_json(attempt.folder / READ_AS) or _reading(then.sweep)) != wanted:
            shutil.rmtree(folder.path / index.FOLDER, ignore_errors=True)
            write_json(attempt.folder / READ_AS, {"unfinished": True})
            _restate(attempt, record, version, counting, _records(folder, attempt, record, then, version))
            write_json(attempt.folder / READ_AS, wanted)
            summary = read_facts(attempt.folder).summary
            counting = counting.filled((summary and summary.counting) or Counting())
            done += 1
    return done


def _records(
    folder: SweepFolder, attempt: Attempt, record: TrialRecord, then: Version, now: Version
) -> list[Row]:
    """The trial's records by today's `program.metrics`. `then` is the version that made the attempt."""
    if FIRST_READING not in names_in(attempt.folder):
        first = chain(records_of(attempt.earlier_metrics_file), records_of(attempt.metrics_file))
        write_text(attempt.folder / FIRST_READING, _as_lines(list(first)))
    if now.sweep.program.metrics == then.sweep.program.metrics:
        return list(records_of(attempt.folder / FIRST_READING))
    trial, manifest = Trial(attempt.trial_folder), folder.code(then.code).manifest()
    files = attempt.files(WorkingFolder(trial.folder, manifest.working_name if manifest else "_").path)
    has_own_ranks = then.request.tasks_per_node == 1 and then.request.gpus > 1
    return read_again(
        now.program.metric_source(record.params, files),
        now.sweep.program.metrics.printed,
        now.program.axis(record.params),
        trial.log_files(),
        printers=then.request.gpus if has_own_ranks else 1,
        was_restarted=attempt.number > 1,
    )


def _as_lines(records: list[Row]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _restate(
    attempt: Attempt, record: TrialRecord, version: Version, known: Counting, records: list[Row]
) -> None:
    """Store the records in the attempt, with the summary and the ending that follow from them."""
    axis, facts = version.axis(record.params, known), read_facts(attempt.folder)
    before = attempt.reports(keeps_rows=False, axis=attempt.axis or axis)
    before.read(is_final=True)
    points = Points(axis, keeps_rows=False)
    for each in records:
        points.add(each)

    was_misjudged = facts.outcome == Outcome.DIVERGED and before.points.where_diverged(has_ended=True)
    is_whole = facts.outcome == Outcome.COMPLETED or facts.cause == Cause.NO_METRIC
    ending: dict[str, Any] | None = None
    if is_whole or (was_misjudged and points.is_surely_at_end):
        points.complete()
        ending = {"outcome": Outcome.COMPLETED}
        if where := points.where_diverged(has_ended=True):
            ending = {"outcome": Outcome.DIVERGED, "detail": where}
        elif not points and version.sweep.program.metrics != MetricsSpec():
            ending = {"outcome": Outcome.FAILED, "cause": Cause.NO_METRIC, "detail": NOTHING_READ}
    elif was_misjudged and points and not points.where_diverged(has_ended=True):
        ending = {"outcome": Outcome.INTERRUPTED, "reason": Reason.OUTSIDE}
    elif facts.reason == Reason.STOP:  # the search stopped it on other numbers, and is to decide again
        ending = {"outcome": Outcome.PAUSED, "reason": Reason.PAUSE}

    write_text(attempt.metrics_file, _as_lines(records))
    attempt.earlier_metrics_file.unlink(missing_ok=True)
    forget_points(attempt.files(attempt.folder))
    changes = {"axis": asdict(axis), "summary": asdict(points.summary(0)), "position": points.progress}
    changes |= {"numbers": None, "saved_points": None, "note": ""}
    changes |= {"cause": None, "reason": None, "detail": ""} | ending if ending else {}
    for name in {END, CLAIM, BEAT}.intersection(names_in(attempt.folder)):
        write_json(attempt.folder / name, read_json(attempt.folder / name) | changes)
