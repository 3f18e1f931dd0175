"""What `tune status` shows."""

from collections.abc import Iterable, Sequence

from tuner.cli.views.charts import Scale, bar, trial_table
from tuner.cli.views.tables import Styled, table
from tuner.cli.views.text import labelled, note, page_width, paint, paragraph, printable, stacked
from tuner.common.state import State
from tuner.common.wording import duration, value_format
from tuner.report.analysis import problems
from tuner.report.analysis.costs import outlook
from tuner.report.load.filters import select, why_none
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result
from tuner.report.render import tables
from tuner.report.render.progress import Progress, by_sweep, progress_of, state_of
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Standings

MOST_ROWS, MOST_EXAMPLES = 12, 2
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
    standings = Standings([folder])
    results = [result for result in standings.results if sweep in (None, result.record.sweep)]
    chosen = select(results, where)
    blocks = []
    for name, trials in by_sweep(folder, results, sweep).items():
        group = standings.sweep(name)  # one group, whatever the run names
        blocks.append(_summary(progress_of(standings, folder, name, trials)))
        if group and with_trials:
            blocks.append(_trials(group, set(chosen), every or bool(where)))
    earlier = Standings(folder.set_apart if with_trials and not where else [])
    for name in dict.fromkeys(each.record.sweep for each in earlier.results):
        if sweep in (None, name) and (group := earlier.sweep(name)):
            heading = paragraph(f"{name}, set apart", style="bold")
            blocks.append(heading + _trials(group, set(group.results), every))
    if results and not chosen:
        blocks.append(paragraph(why_none(results, where)))
    blocks += map(_failure, problems.failures(results))
    blocks += map(notice_lines, problems.notices(folder, results))
    return stacked(blocks) or paragraph(f"{folder.label} holds no sweep yet.")


def progress_lines(folder: Folder, sweep: str | None) -> list[tuple[str, str]]:
    """A line for each sweep, in two parts: what counts as a change, and the estimate that drifts."""
    lines, standings = [], Standings([folder])
    for name, trials in by_sweep(folder, standings.results, sweep).items():
        record = folder.snapshot.sweeps[name]
        facts = [f"{name} {state_of(record, trials)}: {tables.tally(trials) or 'no trials yet'}"]
        if best := _best_score(standings, name):
            facts.append(f"best {trials[0].metric} {best}")
        left = outlook(folder.snapshot, name, trials).seconds_left
        lines.append((printable("; ".join(facts)), f"; about {duration(left)} left" if left else ""))
    return lines


def overview_lines(folders: Sequence[Folder]) -> list[str]:
    """A row for each sweep of several folders."""
    rows = []
    for folder in folders:
        standings = Standings([folder])
        for name, trials in by_sweep(folder, standings.results).items():
            state = state_of(folder.snapshot.sweeps[name], trials)
            ahead = outlook(folder.snapshot, name, trials)
            label = folder.label if len(folder.snapshot.sweeps) == 1 else f"{folder.label} {name}"
            done = None if ahead.share_done is None else f"{int(100 * ahead.share_done)}%"
            failed = sum(trial.record.state == State.FAILED for trial in trials) or None
            best = _best_score(standings, name)
            left = duration(ahead.seconds_left) if ahead.seconds_left else None
            coloured = Styled(state, _STYLES.get(state, "yellow"))
            rows.append([label, coloured, done, len(trials), failed, best, left])
    lines = table(["out", "state", "done", "trials", "failed", "best", "left"], rows)
    return stacked([lines, paragraph("`tune status OUT` shows one of them in full.", style="dim")])


def _best_score(standings: Standings, sweep: str) -> str | None:
    group = standings.sweep(sweep)
    return value_format([group.ranked[0].score])(group.ranked[0].score) if group and group.ranked else None


def _summary(progress: Progress) -> list[str]:
    lines = paragraph(progress.title, style="bold")
    if progress.state:
        width = min(30, page_width() - len(progress.headline) - 4)
        style = _STYLES.get(progress.state, "yellow")
        lines.append(f"  {bar(progress.share_done, width, style)}  {progress.headline}")
    return lines + [
        line for label, text in progress.facts for line in labelled(f"  {label}", text, margin=11)
    ]


def _trials(group: Group, chosen: set[Result], every: bool) -> list[str]:
    listed = [result for result in group.in_order() if result in chosen]
    listed.sort(key=lambda result: _LISTED.index(result.record.state))
    shown = listed
    if not every and len(listed) > MOST_ROWS + 1:
        shown = [result for result in listed[:MOST_ROWS] if result.record.state != State.PENDING]
    if not shown:
        return []
    lines = trial_table(tables.trials_table(shown, group.trial_keys), Scale.of(group.results))
    if more := len(listed) - len(shown):
        lines += paragraph(f"and {more:,} more; --all lists them", indent=2, style="dim")
    return lines


def _failure(failure: problems.Failure) -> list[str]:
    lines = paragraph(failure.heading, hang=2, style="bold red" if failure.examples else "bold magenta")
    lines += [line for name in failure.trials for line in paragraph(name, indent=2, hang=2, style="dim")]
    for example in failure.examples[:MOST_EXAMPLES]:
        if example.source:
            lines += paragraph(example.source + (":" if example.lines else ""), indent=2, style="dim")
        for line in example.lines:
            lines += [f"    {paint('|', 'dim')} {part[6:]}" for part in paragraph(line, indent=6)]
        if example.log:
            lines.append(paint(f"    {printable(example.log)}", "dim"))
    if rest := sum(example.trials for example in failure.examples[MOST_EXAMPLES:]):
        lines += paragraph(f"{rest:,} more ended with other messages.", indent=2, style="dim")
    return lines + notice_lines(failure.remedy, indent=2, style="")


def notice_lines(notice: problems.Notice, *, indent: int = 0, style: str = "yellow") -> list[str]:
    lines = paragraph(notice.text, indent=indent, style=style)
    if notice.command:  # never wrapped, so that it can be copied
        lines.append(" " * (indent + 2) + paint(printable(notice.command), "bold"))
    return lines


def note_notices(notices: Iterable[problems.Notice]) -> None:
    """Print the notices to standard error, since JSON has standard output to itself."""
    for notice in notices:
        note(f"{notice.text} {notice.command}".strip())
