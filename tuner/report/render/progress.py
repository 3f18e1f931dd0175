"""How far a sweep is and what it has cost, in the words that `tune status` and the page share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.common.state import State, SweepState
from tuner.common.wording import count, duration, hours, listing, spell_bytes, value_format
from tuner.metrics.axis import Counting
from tuner.report.analysis.costs import GPU_HOURS, HOURS, Outlook, outlook, spending
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result, describe
from tuner.report.render import tables
from tuner.report.render.certainty import short_of_runs, why_unconfirmed
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Standings
from tuner.store.records import SweepRecord
from tuner.store.sweeps.speeds import is_on, speeds_of

Facts = list[tuple[str, str]]  # each with its label


@dataclass(frozen=True)
class Progress:
    title: str
    facts: Facts
    state: str = ""  # empty where no worker wrote the folder, so that there is no telling
    share_done: float = 0.0
    headline: str = ""


def progress_of(standings: Standings, folder: Folder, name: str, trials: list[Result]) -> Progress:
    record = folder.snapshot.sweeps[name]
    tally = tables.tally(trials) or "none yet"
    if folder.is_standalone:
        return Progress(folder.label, [("Trials", tally), *_best_facts(standings, trials)])
    ahead, state = outlook(folder.snapshot, name, trials), state_of(record, trials)
    headline = f"{state}, {int(100 * (ahead.share_done or 0))}%"
    headline += f", about {duration(ahead.seconds_left)} left" if ahead.seconds_left else ""
    if record.state == SweepState.FINISHED:
        headline = state
    if ahead.most_trials:
        tally += f"; the search tries up to {ahead.most_trials:,}"
    facts = [("Trials", tally), *_best_facts(standings, trials), *_cost_facts(record, ahead, trials)]
    facts += _counting_facts(record, trials) + _disk_facts(record, trials)
    facts += _memory_facts(record, trials) + _gpu_facts(record, trials)
    if (
        record.continues
        and record.continues.continues
        and any(not each.program.trainer for each in trials[:1])
    ):
        facts.append(("Pausing", "the program has continued from a pause, so a search may pause it"))
    if record.state == SweepState.ACTIVE and record.workers_running is not None:
        waiting = f", {record.workers_waiting} queued" if record.workers_waiting else ""
        facts.append(("Workers", f"{record.workers_running} running{waiting} on {record.cluster}"))
        if record.why_waiting:
            facts.append(("Next job", record.why_waiting))
    if record.state == SweepState.FINISHED and record.end and record.end.detail:
        facts.append(("Ended", record.end.detail))
    title = name if name == folder.label else f"{name} in {folder.label}"
    return Progress(title, facts, state, ahead.share_done or 0, headline)


def by_sweep(folder: Folder, results: Sequence[Result], only: str | None = None) -> dict[str, list[Result]]:
    names = [name for name in folder.snapshot.sweeps if only in (None, name)]
    mine = [result for result in results if result.folder is folder]
    return {name: [result for result in mine if result.record.sweep == name] for name in names}


def state_of(record: SweepRecord, trials: Sequence[Result]) -> str:
    if record.state != SweepState.ACTIVE:
        return record.state
    if record.workers_running or any(trial.record.state == State.RUNNING for trial in trials):
        return "running"
    return "queued" if record.workers_waiting else "active"


def _leader(trials: Sequence[Result]) -> Result | None:
    alive = (each for each in trials if each.value is not None and not (each.record.confirms or each.unmet))
    return min(alive, key=lambda each: each.sort_key, default=None)


def _best_facts(standings: Standings, trials: Sequence[Result]) -> Facts:
    """The best of these trials, in a line for each dataset."""
    datasets = dict.fromkeys(each.dataset for each in trials)
    parts = [standings.part(name, [each for each in trials if each.dataset == name]) for name in datasets]
    return [fact for part in parts for fact in _best_fact(part, f" on {part.name}" if parts[1:] else "")]


def _best_fact(group: Group, where: str) -> Facts:
    written = value_format(each.value for each in group.results)
    healthy = [each for each in group.results if each.record.state not in (State.DIVERGED, State.FAILED)]
    doubt = why_unconfirmed(group, group.ranked[0]) if group.ranked else ""
    if group.ranked:
        winner = group.ranked[0]
        best, score = winner.result, written(winner.score)
        remark = f" (mean of {count(len(winner.seeds), winner.basis)})" if winner.estimate else ""
        if not doubt and (lacking := short_of_runs(winner)):
            doubt = f"it {lacking}"
    elif ahead := _leader(healthy):
        best, score = ahead, written(ahead.value)
        remark = f" (unfinished, at {ahead.progress_name} {ahead.value_epoch})"
    else:
        return []
    if values := describe(best, group.keys, short=True):
        remark += f" with {values}"
    if doubt:
        remark += f". Not confirmed: {doubt}."
    return [("Best", f"{group.metric} {score}{where}{remark}")]


def _counting_facts(record: SweepRecord, trials: Sequence[Result]) -> Facts:
    """How a program of the user's counts, by what its trials know, the latest first."""
    seen = [each for each in trials if each.record.counting and each.record.curve]
    if not seen or seen[0].program.trainer:
        return []
    counting = Counting()
    for each in sorted(seen, key=lambda each: -each.record.started):
        counting = counting.filled(each.record.counting or counting)
    if not counting.is_known and record.state != SweepState.ACTIVE:
        return []
    return [("Progress", counting.describe(seen[0].progress_name))]


def _memory_facts(record: SweepRecord, trials: Sequence[Result]) -> Facts:
    peak = max((each.record.peak_memory for each in trials), default=0)
    raised = max((each.record.memory_needed for each in trials), default=0)
    if not (peak or raised):
        return []
    parts = [f"a trial's peak is {_memory(peak)}"] if peak else []
    if record.memory and raised > record.memory and not record.sweep.resources.memory:
        parts.append(f"jobs ask for {_memory(raised)}, since a trial ran out of {_memory(record.memory)}")
    elif record.memory:
        parts.append(f"jobs ask for {_memory(record.memory)}")
    return [("Memory", "; ".join(parts))] if parts else []


def _memory(megabytes: int) -> str:
    """An amount of memory in Slurm's units, so that a request for 24G reads as 24 GB."""
    return f"{megabytes / 1024:.3g} GB" if 1000 <= megabytes < 10**6 else f"{megabytes:,} MB"


def _gpu_facts(record: SweepRecord, trials: Sequence[Result]) -> Facts:
    """The types of GPU that trials ran on, unless all ran on the type whose speeds count."""
    if all(is_on(record.speed_gpu, each.record) for each in trials):
        return []
    types = Counter(each.record.gpu for each in trials if each.record.gpu)
    text = ", ".join(f"{count(number, 'trial')} on {name}" for name, number in types.most_common())
    if speeds := speeds_of(record.sweep):
        text += (
            f". Only on {record.speed_gpu} does {listing(speeds)} count, so the others cannot meet the "
            "search's conditions; name one type in resources.gpu_type"
        )
    return [("GPUs", text)]


def _disk_facts(record: SweepRecord, trials: Sequence[Result]) -> Facts:
    """The disk space that the trials took when their last attempts ended."""
    saved = sum(each.record.checkpoint_bytes for each in trials)
    total = saved + sum(each.record.other_bytes for each in trials)
    text = spell_bytes(total) + (f", of which {spell_bytes(saved)} are checkpoints" if saved else "")
    if paused := sum(each.record.checkpoint_bytes for each in trials if each.record.state == State.PAUSED):
        limit = spell_bytes(record.sweep.resources.paused_space * 2**20)
        text += f"; paused trials hold {spell_bytes(paused)} of at most {limit}"
    return [("Disk", text)] if total else []


def _cost_facts(record: SweepRecord, ahead: Outlook, trials: Sequence[Result]) -> Facts:
    def amount(used: float) -> str:
        return hours(used) if record.gpus else duration(3600 * used)

    cap, name = record.sweep.search.gpu_hours, "GPU-hours" if record.gpus else "of trial time"
    if not ahead.used:
        return [("Budget", f"{amount(cap)} {name}")] if cap else []
    used = f"{amount(ahead.used)}{f' of at most {amount(cap)}' if cap else ''} {name}"
    if ahead.still_to_use:
        used += f"; about {amount(ahead.still_to_use)} more to come"
    facts = [("Used", used)]
    if cap and record.state != SweepState.FINISHED:
        facts.append(("Budget", f"{amount(max(cap - ahead.used, 0))} {name} left"))
    unit = GPU_HOURS if record.gpus else HOURS
    spent = spending(trials, unit)
    if spent.saved:
        facts.append(
            ("Saved", f"about {unit.written(spent.saved)}, by stopping {count(spent.stopped, 'trial')}")
        )
    if spent.lost:
        facts.append(("Lost", f"about {unit.written(spent.lost)} to interruptions, counted in Used"))
    return facts
