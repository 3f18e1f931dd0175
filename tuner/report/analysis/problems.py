"""What went wrong in a folder, and what to do about it."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.common.state import Cause, State, SweepState
from tuner.common.wording import count, shortened, without_colours
from tuner.metrics.records import missing_metric
from tuner.report.analysis.doubts import doubts
from tuner.report.load.folders import Folder, as_typed, short_path
from tuner.report.load.results import Result, describe, reported_keys, text_of, varying
from tuner.search.domain import is_number
from tuner.store.trials.causes import REMEDIES

_MOST_LINES, _LONGEST_LINE = 6, 300
_DIVERGED = "A loss or the metric stopped being finite. A lower rate, warm-up or gradient clipping helps."


@dataclass(frozen=True)
class Notice:
    text: str
    command: str = ""  # what to type


@dataclass(frozen=True)
class Example:
    lines: list[str]  # the telling lines, which several trials may share but for their numbers
    source: str  # how many, and one of them
    log: str
    trials: int


@dataclass(frozen=True)
class Failure:
    heading: str
    remedy: Notice
    examples: list[Example]
    trials: Sequence[str] = ()  # the ids and values of the diverged, which have no telling lines


def failures(results: Sequence[Result]) -> list[Failure]:
    """A group for each cause in each folder, the commonest first."""
    by_cause: dict[tuple[str, Cause | None], list[Result]] = {}  # None: diverged
    for result in results:
        if result.record.state in (State.FAILED, State.DIVERGED):
            cause = None if result.record.state == State.DIVERGED else result.record.cause or Cause.PROGRAM
            by_cause.setdefault((result.folder.label, cause), []).append(result)
    several = len({result.folder.label for result in results}) > 1
    found = []
    for (label, cause), hit in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        stages = {result.stage for result in hit}
        peers = [result for result in results if result.folder.label == label and result.stage in stages]
        keys = varying(peers)
        what = f"failed ({cause})" if cause else "diverged"
        whose = f" of {label}" if several else ""
        heading = f"{count(len(hit), 'trial')}{whose} {what}{_in_common(hit, peers, keys)}"
        if cause is None:
            found.append(Failure(heading, Notice(_DIVERGED), [], _names(hit, keys)))
        else:
            remedy = REMEDIES[cause]
            resume = f"tune resume {as_typed(hit[0].folder.path)} --failed {remedy.flags}".strip()
            found.append(Failure(heading, Notice(f"{remedy.advice}, then:", resume), _examples(hit, keys)))
    return found


def notices(folder: Folder, results: Sequence[Result]) -> list[Notice]:
    """What the reader must know before trusting a table: halts, missing metrics and damaged files."""
    found = [Notice(note) for note in folder.snapshot.notes]
    if apart := folder.snapshot.set_apart:
        text = f"Set apart, being of earlier code or an earlier entry: {count(len(apart.trials), 'trial')}."
        found.append(Notice(f"{text} They cannot win; `tune status` lists them."))
    mine = [result for result in results if result.folder is folder]
    resume = f"tune resume {as_typed(folder.path)}"
    for name, record in folder.snapshot.sweeps.items():
        trials = [result for result in mine if result.record.sweep == name]
        missing = _missing_metric(name, trials) if trials else None
        why = record.end.detail.partition("\n")[0].rstrip(".") if record.end else ""
        submit = f"tune submit {shlex.quote(name)} --out {as_typed(folder.path)}"
        if record.end and record.end.lacks_metric and missing:
            found += [missing, Notice(f"{name} halted for that reason. Once it is mended:", submit)]
            continue
        if record.state == SweepState.HALTED:
            causes = Counter(each.record.cause for each in trials if each.record.state == State.FAILED)
            flags = [f" --failed {REMEDIES[cause].flags}" for cause, _ in causes.most_common(1) if cause]
            # What trials have in common is mended in the entry or a config, which resume does not read.
            again = f"{submit} --new-code" if Cause.ISOLATION in causes else (resume + "".join(flags)).strip()
            found.append(Notice(f"{name} halted{f': {why}' * bool(why)}. Mend the cause, then:", again))
        elif record.state == SweepState.IDLE:
            found.append(Notice(f"{name} has work left, but no job is running or queued. Continue:", resume))
        elif record.state == SweepState.CANCELLED:
            found.append(Notice(f"{name} was cancelled. To continue it:", resume))
        if missing:
            found.append(missing)
        if record.continues and record.continues.why_not:
            found.append(Notice(f"{name}: trials are not paused, since {record.continues.why_not}"))
        found += map(Notice, doubts(name, trials, is_metric_missing=missing is not None))
    found += _remarks(mine)
    if damaged := [result for result in mine if result.record.damaged_lines]:
        lines = count(sum(result.record.damaged_lines for result in damaged), "damaged line")
        which = describe(damaged[0], varying(mine), short=True) or damaged[0].record.run
        whose = f"{len(damaged):,} trials, such as {which}" if damaged[1:] else which
        found.append(Notice(f"Skipped {lines} in the metrics of {whose}. The rest was read."))
    return found


def _remarks(results: Sequence[Result]) -> list[Notice]:
    """What the program itself wants said, such as that it fell back from a fast path."""
    found = []
    for name, any_one in {result.record.sweep: result for result in results}.items():
        trials = [result.record for result in results if result.record.sweep == name]
        trainer = any_one.program.trainer
        for key, words in trainer.remarks.items() if trainer else ():
            if hit := sum(key in trial.keys for trial in trials):
                found.append(Notice(f"In {count(hit, 'trial')} of {name}, {words}."))
    return found


def _missing_metric(name: str, trials: list[Result]) -> Notice | None:
    if any(trial.metric in trial.record.keys for trial in trials):
        return None
    first, keys = trials[0], reported_keys(trials)
    if keys and (trainer := first.program.trainer) and not trainer.reports_metric(first.record.params):
        follow = f"tune eval --follow {short_path(first.trial.folder)}"
        text = f"{name} trains without validation and has no {first.metric} yet. For each trial:"
        return Notice(text, follow)
    # A program that is still running may validate only every few epochs.
    has_ended = any(trial.record.state == State.COMPLETED for trial in trials)
    if not has_ended and not any(trial.record.epochs > 1 for trial in trials):
        return None
    text = f"{name}: {'' if has_ended else 'so far '}{missing_metric(first.metric, keys)}"
    if not keys and (seen := next((trial.record.note for trial in trials if trial.record.note), None)):
        text = f"{name}: {seen}"
    if not keys or first.folder.is_standalone:
        return Notice(text)
    text += f"{'' if text.endswith('?') else '.'} To rank what is there:"
    return Notice(text, f"tune best {as_typed(first.folder.path)} --metric KEY")


def _names(hit: Sequence[Result], keys: Sequence[str]) -> list[str]:
    names = [
        f"{each.record.short_id} {describe(each, keys, short=True)}".strip() for each in hit[:_MOST_LINES]
    ]
    return names + [f"and {len(hit) - len(names):,} more"] * (len(hit) > len(names))


def _examples(hit: list[Result], keys: Sequence[str]) -> list[Example]:
    alike: dict[str, list[Result]] = {}
    for result in hit:
        last_line = result.record.detail.strip().rpartition("\n")[2]
        alike.setdefault(re.sub(r"[\d.]+", "0", last_line), []).append(result)
    examples = []
    for same in sorted(alike.values(), key=len, reverse=True):
        first = same[0]
        which = describe(first, keys, short=True) or first.record.run
        logs = [log for log in first.trial.log_files()[-2:] if log.stat().st_size]
        source = f"{len(same):,} like this, such as {which}" if same[1:] else f"From {which}"
        source = source if hit[1:] else ""  # the heading names a lone trial
        examples.append(Example(last_words(first), source, short_path(logs[-1]) if logs else "", len(same)))
    return examples


def last_words(result: Result) -> list[str]:
    lines = [
        line[:_LONGEST_LINE] for line in without_colours(result.record.detail).splitlines() if line.strip()
    ]
    return lines[-_MOST_LINES:]


def _in_common(hit: Sequence[Result], results: Sequence[Result], keys: Sequence[str]) -> str:
    """The values that set these trials apart from the others, which often is the whole explanation."""
    if len(hit) == 1:
        return f", with {describe(hit[0], keys, short=True)}" if keys else ""
    if len(hit) == len(results):
        return ""
    shared = []
    for key in keys:
        values = [result.get(key) for result in hit]
        others = [value for result in results if is_number(value := result.get(key))]
        if all(value is None for value in values):
            continue
        if len(set(map(text_of, values))) == 1:
            shared.append(f"{key}={shortened(text_of(values[0]))}")
        elif len(hit) > 3 and all(map(is_number, values)):
            # Only a bound that rules out most trials is unlikely to be chance.
            low, high = min(values), max(values)
            if 2 * sum(other >= low for other in others) <= len(others):
                shared.append(f"{key}>={text_of(low)}")
            elif 2 * sum(other <= high for other in others) <= len(others):
                shared.append(f"{key}<={text_of(high)}")
    return f", all with {' '.join(shared)}" if shared else ""
