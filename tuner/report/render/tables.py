"""What a ranking says, as text: the same tables and sentences serve the terminal, the page and exports."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tuner.common.state import State
from tuner.common.wording import size, value_format
from tuner.report.analysis.costs import unit_of
from tuner.report.analysis.fronts import Front
from tuner.report.load.results import Result, describe, parameter_count, progress_heading, text_of
from tuner.report.standings.group import Group, Worst
from tuner.report.standings.standing import Standing
from tuner.search.objective import LEVEL
from tuner.search.over import Over


@dataclass
class TextTable:
    headers: list[str]
    rows: list[list[str]]
    words: set[int] = field(default_factory=set)  # the columns that are not numbers
    drawn: list[Result] = field(default_factory=list)  # for each row, the trial whose curve goes beside it
    minor: set[int] = field(default_factory=set)  # the rows that are runs of the row above them

    def add(self, header: str, cells: Sequence[str], *, is_words: bool = False) -> None:
        if is_words:
            self.words.add(len(self.headers))
        self.headers.append(header)
        for row, cell in zip(self.rows, cells, strict=True):
            row.append(cell)

    def remove(self, header: str) -> None:
        column = self.headers.index(header)
        self.words = {n - (n > column) for n in self.words - {column}}
        for row in [self.headers, *self.rows]:
            del row[column]

    def add_keys(self, keys: Sequence[str], results: Sequence[Result]) -> None:
        for key in keys:
            values = [result.get(key) for result in results]
            self.add(key, list(map(text_of, values)), is_words=any(isinstance(each, str) for each in values))


def ranking_table(
    group: Group, shown: Sequence[Standing], *, worst: bool = False, ids: bool = True
) -> TextTable:
    """The table of ranked rows.

    With `worst`, ranks count from the bottom. With `ids`, raced configurations have their runs beneath.
    """
    written = value_format(each.value for each in group.ranked)
    table = TextTable(["#"], [[str(place(group, each, worst))] for each in shown])
    table.drawn = [each.as_result() for each in shown]
    is_raced, is_fresh = any(each.is_raced for each in shown), any(each.is_fresh for each in shown)
    if is_raced or is_fresh or not group.merged_over:
        table.add(group.metric, [written(each.value) for each in shown])
    if is_raced:
        table.add("std", ["" if each.spread is None else written(each.spread) for each in shown])
        table.add(
            "runs", [f"{len(each.completed)}/{len(Over(each.result.sweep.sweep).runs)}" for each in shown]
        )
    repeated = [each if each.was_repeated or not each.is_raced else None for each in shown]
    if any(each and (each.estimate or each.diverged_seeds or each.failed_seeds) for each in repeated):
        table.add(
            "mean", [written(each.estimate.mean) if each and each.estimate else "" for each in repeated]
        )
        half_widths = [each.half_width if each else None for each in repeated]
        table.add(f"{LEVEL:.0%}", ["" if each is None else f"±{written(each)}" for each in half_widths])
        table.add("seeds", [_seeds(each) if each else "" for each in repeated])
    any_tied = any(each.tied for each in group.ranked[1:])
    marks = [["tied"] * bool(any_tied and each.tied) + ["baseline"] * each.is_baseline for each in shown]
    if any(marks):
        table.add("", [", ".join(each) for each in marks], is_words=True)
    if ids:
        table.add("id", [each.result.record.short_id for each in shown], is_words=True)
    table.add_keys(group.keys, [each.result for each in shown])
    if "epoch" not in group.keys and len({each.result.record.epochs for each in group.ranked}) > 1:
        table.add(progress_heading(group.results), [str(each.result.record.epochs) for each in shown])
    if is_raced and ids:
        _put_runs_beneath(table, shown, written)
    return table


def _put_runs_beneath(
    table: TextTable, shown: Sequence[Standing], written: Callable[[float | None], str]
) -> None:
    rows, drawn, table.rows, table.drawn = table.rows, table.drawn, [], []
    for row, mean, standing in zip(rows, drawn, shown, strict=True):
        table.rows.append(row)
        table.drawn.append(mean)
        for run in standing.runs if standing.runs[1:] else ():
            cells = [""] * len(row)
            cells[1] = written(run.value) if run.is_complete else run.record.state
            cells[table.headers.index("runs")] = describe(run, standing.merged_over)
            cells[table.headers.index("id")] = run.record.short_id
            table.minor.add(len(table.rows))
            table.rows.append(cells)
            table.drawn.append(run)


def with_baseline(group: Group, shown: Sequence[Standing]) -> list[Standing]:
    """The best rows, and then the baseline's if it is ranked below them."""
    baseline = group.baseline
    return [*shown, baseline] if baseline and baseline.rank > len(shown) else list(shown)


def worst_table(group: Group, worst: Worst, top: int | None) -> TextTable:
    """Trials in any state, with the value that each had at the progress that all reached."""
    shown = worst.trials[:top]
    table = trials_table(shown, group.keys)
    if any(each.curve and each.curve[-1][0] != worst.progress for each in shown if each in worst.values):
        written = value_format(worst.values.values())
        table.headers.insert(2, f"at {shown[0].progress_name} {worst.progress:.8g}")
        table.words = {column + (column >= 2) for column in table.words}
        for row, each in zip(table.rows, shown, strict=True):
            row.insert(2, written(worst.values.get(each)))
    return table


def worst_basis(group: Group, worst: Worst) -> str:
    if worst.progress is None:
        return "by how soon they diverged"
    return f"by {group.metric} at {group.results[0].progress_name} {worst.progress:.8g}, which all reached"


def front_table(group: Group, front: Front) -> TextTable:
    written = value_format(each.value for each in group.ranked)
    table = TextTable(["#"], [[str(each.rank)] for each in front.members])
    table.drawn = [each.as_result() for each in front.members]
    if len({each.group for each in group.ranked}) > 1:
        table.add("group", [each.group for each in front.members], is_words=True)
    table.add(group.metric, [written(each.score) for each in front.members])
    table.add(
        front.second.metric,
        [
            f"{front.values[each]:,.10g}" if front.values[each] >= 1000 else f"{front.values[each]:.4g}"
            for each in front.members
        ],
    )
    table.add("id", [each.result.record.short_id for each in front.members], is_words=True)
    keys = [key for key in group.keys if key != front.second.metric]
    table.add_keys(keys, [each.result for each in front.members])
    return table


def front_title(group: Group, front: Front) -> str:
    second = f"{'low' if front.second.goal == 'min' else 'high'} {front.second.metric}"
    return (
        f"{len(front.members):,} of {len(front.values):,} that none beats in both {group.metric} and {second}"
    )


def place(group: Group, standing: Standing, worst: bool) -> int:
    return len(group.ranked) + 1 - standing.rank if worst else standing.rank


def trials_table(results: Sequence[Result], keys: Sequence[str]) -> TextTable:
    """A table of trials in any state, with the value that each has reached."""
    table = TextTable([], [[] for _ in results], drawn=list(results))
    table.add("state", [each.record.state for each in results], is_words=True)
    table.add(progress_heading(results), list(map(epochs_text, results)))
    written = value_format(each.value for each in results)
    table.add(results[0].metric, [written(each.value) for each in results])
    table.add("id", [each.record.short_id for each in results], is_words=True)
    table.add_keys(keys, results)
    if any(remarks := list(map(remark, results))):
        table.add("", remarks, is_words=True)
    return table


def epochs_text(result: Result) -> str:
    planned = result.planned_epochs
    return f"{result.record.epochs}/{planned}" if planned else str(result.record.epochs)


def remark(result: Result) -> str:
    record = result.record
    if record.state == State.FAILED:
        return record.cause or ""
    if record.confirms:
        return f"seed {text_of(record.params.get('seed'))}"
    if result.is_complete and (unmet := result.unmet):
        return f"not {unmet[0]}"
    if record.state == State.COMPLETED and result.value is None:
        return "no value"
    return "baseline" if result.is_baseline else ""


def comparison_table(groups: Sequence[Group]) -> TextTable:
    """The winner of each group, and what the group cost."""
    winners = [group.ranked[0] if group.ranked else None for group in groups]
    metrics = list(dict.fromkeys(group.metric for group in groups))
    formats = {
        metric: value_format(each.score for each in winners if each and each.result.metric == metric)
        for metric in metrics
    }
    pairs = [(formats[group.metric], each) for group, each in zip(groups, winners, strict=True)]
    table = TextTable(["group"], [[group.name] for group in groups], {0})
    if metrics[1:]:
        table.add("metric", [group.metric for group in groups], is_words=True)
    scores = [written(each.score if each else None) for written, each in pairs]
    table.add("best" if metrics[1:] else metrics[0], scores)
    if any(each and each.half_width for each in winners):
        halves = [(written, each.half_width if each else None) for written, each in pairs]
        table.add(f"{LEVEL:.0%}", ["" if half is None else f"±{written(half)}" for written, half in halves])
    if any(sizes := [parameter_count(each.result) if each else None for each in winners]):
        table.add("parameters", list(map(size, sizes)))
    searched = [[each for each in group.results if not each.record.confirms] for group in groups]
    completed = [f"{sum(each.is_complete for each in trials)}/{len(trials)}" for trials in searched]
    table.add("completed", completed)
    if unit := unit_of([result for group in groups for result in group.results]):
        table.add(unit.name, [unit.total(group.results) for group in groups])
    return table


def measure(group: Group) -> str:
    name = group.results[0].progress_name
    metric = f"{'mean ' * bool(group.merged_over)}{group.metric} {group.objective.in_words(name)}"
    return metric if group.goal == "max" else f"{metric} (lower is better)"


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.record.state for result in results)
    in_order = sorted(counts, key=lambda state: (state != State.COMPLETED, list(State).index(state)))
    return ", ".join(f"{counts[state]:,} {state}" for state in in_order)


def _seeds(standing: Standing) -> str:
    good, bad = len(standing.seeds), standing.diverged_seeds + standing.failed_seeds
    return f"{good}/{good + bad}" if bad else str(good or "")
