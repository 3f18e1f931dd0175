"""What `tune status` shows."""

from collections.abc import Iterable, Sequence

from tuner.cli.views.charts import Scale, bar, trial_table
from tuner.cli.views.tables import Styled, table
from tuner.cli.views.text import labelled, note, page_width, paint, paragraph, printable, stacked
from tuner.report.analysis import problems
from tuner.report.analysis.costs import Outlook, outlook
from tuner.report.analysis.ranking import Group
from tuner.report.load.filters import select, why_none
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result, collect, describe
from tuner.report.render import tables
from tuner.state import State, SweepState
from tuner.store.records import SweepRecord
from tuner.wording import count, duration, hours, value_format

MOST_ROWS = 12
_STYLES = {"running": "cyan", "active": "cyan", "queued": "cyan", "finished": "green", "halted": "red"}
_HEALTHY = (State.RUNNING, State.COMPLETED, State.PAUSED, State.STOPPED)
_LISTED = (*_HEALTHY, State.DIVERGED, State.FAILED, State.CANCELLED, State.PENDING)  # in this order


def status_lines(
    folder: Folder,
    *,
    where: Sequence[str] = (),
    every: bool = False,
    sweep: str | None = None,
    with_trials: bool = True,
) -> list[str]:
    results = [result for result in collect([folder]) if sweep in (None, result.record.sweep)]
    chosen = select(results, where)
    blocks = []
    for name, trials in _by_sweep(folder, results, sweep).items():
        group = Group(name, trials) if trials else None  # one group, whatever the run names
        blocks.append(_summary(folder, name, trials, group))
        if group and with_trials:
            blocks.append(_trials(group, set(chosen), every or bool(where)))
    if results and not chosen:
        blocks.append(paragraph(why_none(results, where)))
    blocks += map(_failure, problems.failures(results))
    blocks += map(notice_lines, problems.notices(folder, results))
    return stacked(blocks) or paragraph(f"{folder.label} holds no sweep yet.")


def progress_lines(folder: Folder, sweep: str | None) -> list[tuple[str, str]]:
    """A line for each sweep, in two parts: what counts as a change, and the estimate that drifts."""
    lines = []
    for name, trials in _by_sweep(folder, collect([folder]), sweep).items():
        record = folder.snapshot.sweeps[name]
        facts = [f"{name} {_state(record, trials)}: {tables.tally(trials) or 'no trials yet'}"]
        if best := _best([trial for trial in trials if trial.is_complete]):
            facts.append(f"best {best.metric} {value_format([best.value])(best.value)}")
        left = outlook(folder.snapshot, name, trials).seconds_left
        lines.append((printable("; ".join(facts)), f"; about {duration(left)} left" if left else ""))
    return lines


def overview_lines(folders: Sequence[Folder]) -> list[str]:
    """A row for each sweep of several folders."""
    rows = []
    for folder in folders:
        for name, trials in _by_sweep(folder, collect([folder]), None).items():
            state = _state(folder.snapshot.sweeps[name], trials)
            ahead = outlook(folder.snapshot, name, trials)
            label = folder.label if len(folder.snapshot.sweeps) == 1 else f"{folder.label} {name}"
            done = None if ahead.share_done is None else f"{int(100 * ahead.share_done)}%"
            failed = sum(trial.record.state == State.FAILED for trial in trials) or None
            ranked = Group(name, trials).ranked if trials else []
            best = value_format([ranked[0].score])(ranked[0].score) if ranked else None
            left = duration(ahead.seconds_left) if ahead.seconds_left else None
            coloured = Styled(state, _STYLES.get(state, "yellow"))
            rows.append([label, coloured, done, len(trials), failed, best, left])
    lines = table(["out", "state", "done", "trials", "failed", "best", "left"], rows)
    return stacked([lines, paragraph("`tune status OUT` shows one of them in full.", style="dim")])


def _by_sweep(folder: Folder, results: Sequence[Result], only: str | None) -> dict[str, list[Result]]:
    names = [name for name in folder.snapshot.sweeps if only in (None, name)]
    return {name: [result for result in results if result.record.sweep == name] for name in names}


def _state(record: SweepRecord, trials: Sequence[Result]) -> str:
    if record.state != SweepState.ACTIVE:
        return record.state
    if record.workers_running or any(trial.record.state == State.RUNNING for trial in trials):
        return "running"
    return "queued" if record.workers_waiting else "active"


def _best(trials: Sequence[Result]) -> Result | None:
    alive = (each for each in trials if each.value is not None and not each.record.confirms)
    return min(alive, key=lambda each: each.sort_key, default=None)


def _summary(folder: Folder, name: str, trials: list[Result], group: Group | None) -> list[str]:
    record = folder.snapshot.sweeps[name]
    facts = [("Trials", tables.tally(trials) or "none yet")]
    if folder.is_standalone:
        return paragraph(folder.label, style="bold") + _facts(facts + _best_facts(group))
    ahead = outlook(folder.snapshot, name, trials)
    state = _state(record, trials)
    style = _STYLES.get(state, "yellow")
    title = name if name == folder.label else f"{name} in {folder.label}"
    progress = f"{state}, {int(100 * (ahead.share_done or 0))}%"
    progress += f", about {duration(ahead.seconds_left)} left" if ahead.seconds_left else ""
    if record.state == SweepState.FINISHED:
        progress = state
    width = min(30, page_width() - len(progress) - 4)
    if ahead.most_trials:
        facts = [("Trials", f"{facts[0][1]}; the search tries up to {ahead.most_trials:,}")]
    facts += _best_facts(group) + _cost_facts(record, ahead)
    if record.state == SweepState.ACTIVE and record.workers_running is not None:
        waiting = f", {record.workers_waiting} queued" if record.workers_waiting else ""
        why = "; `tune queue` says why they wait" if state == "queued" else ""
        facts.append(("Workers", f"{record.workers_running} running{waiting} on {record.cluster}{why}"))
    if record.state == SweepState.FINISHED and record.end and record.end.detail:
        facts.append(("Ended", record.end.detail))
    heading = [*paragraph(title, style="bold"), f"  {bar(ahead.share_done or 0, width, style)}  {progress}"]
    return heading + _facts(facts)


def _facts(facts: list[tuple[str, str]]) -> list[str]:
    return [line for label, text in facts for line in labelled(f"  {label}", text, margin=11)]


def _best_facts(group: Group | None) -> list[tuple[str, str]]:
    """A line for each dataset."""
    if group is None:
        return []
    datasets = dict.fromkeys(each.dataset for each in group.results)
    if len(datasets) == 1:
        return _best_fact(group, "")
    parts = [Group(name, [each for each in group.results if each.dataset == name]) for name in datasets]
    return [fact for part in parts for fact in _best_fact(part, f" on {part.name}")]


def _best_fact(group: Group, where: str) -> list[tuple[str, str]]:
    written = value_format(each.value for each in group.results)
    healthy = [each for each in group.results if each.record.state not in (State.DIVERGED, State.FAILED)]
    doubt = tables.why_unconfirmed(group, group.ranked[0]) if group.ranked else ""
    if group.ranked:
        winner = group.ranked[0]
        best, score = winner.result, written(winner.score)
        remark = f" (mean of {count(len(winner.seeds), 'fresh seed')})" if winner.estimate else ""
    elif leader := _best(healthy):
        best, score = leader, written(leader.value)
        remark = f" (unfinished, at epoch {leader.value_epoch})"
    else:
        return []
    if values := describe(best, group.keys):
        remark += f" with {values}"
    if doubt:
        remark += f". Not confirmed: {doubt}."
    return [("Best", f"{group.metric} {score}{where}{remark}")]


def _cost_facts(record: SweepRecord, ahead: Outlook) -> list[tuple[str, str]]:
    if not ahead.used:
        return []

    def amount(used: float) -> str:
        return hours(used) if record.gpus else duration(3600 * used)

    text = amount(ahead.used)
    if cap := record.sweep.search.gpu_hours:
        text += f" of at most {amount(cap)}"
    text += " GPU-hours" if record.gpus else " of trial time"
    if ahead.still_to_use:
        text += f"; about {amount(ahead.still_to_use)} more to come"
    return [("Used", text)]


def _trials(group: Group, chosen: set[Result], every: bool) -> list[str]:
    listed = [result for result in group.in_order() if result in chosen]
    listed.sort(key=lambda result: _LISTED.index(result.record.state))
    shown = listed
    if not every and len(listed) > MOST_ROWS + 1:
        shown = [result for result in listed[:MOST_ROWS] if result.record.state != State.PENDING]
    if not shown:
        return []
    lines = trial_table(tables.trials_table(shown, group.keys), shown, Scale.of(group.results))
    if more := len(listed) - len(shown):
        lines += paragraph(f"and {more:,} more; --all lists them", indent=2, style="dim")
    return lines


def _failure(failure: problems.Failure) -> list[str]:
    lines = paragraph(failure.heading, hang=2, style="bold red" if failure.examples else "bold magenta")
    for example in failure.examples:
        if example.source:
            lines += paragraph(example.source + (":" if example.lines else ""), indent=2, style="dim")
        for line in example.lines:
            lines += [f"    {paint('|', 'dim')} {part[6:]}" for part in paragraph(line, indent=6)]
        if example.log:
            lines.append(paint(f"    {printable(example.log)}", "dim"))
    return lines + notice_lines(failure.remedy, indent=2, style="")


def notice_lines(notice: problems.Notice, *, indent: int = 0, style: str = "yellow") -> list[str]:
    lines = paragraph(notice.text, indent=indent, style=style)
    if notice.command:  # never wrapped, so that it can be copied
        lines.append(" " * (indent + 2) + paint(printable(notice.command), "bold"))
    return lines


def note_notices(notices: Iterable[problems.Notice]) -> None:
    """Beside JSON, which has standard output to itself."""
    for notice in notices:
        note(f"{notice.text} {notice.command}".strip())
