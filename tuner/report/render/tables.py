"""What a ranking says, as text: the same tables and sentences serve the terminal, the page and exports."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from tuner.common.state import State
from tuner.common.wording import count, listing, size, value_format
from tuner.report.analysis.costs import unit_of
from tuner.report.analysis.fronts import Front
from tuner.report.analysis.ranking import Group, Standing
from tuner.report.load.results import Result, parameter_count, progress_heading, text_of
from tuner.search.objective import LEVEL

_MOST_NAMED = 8


@dataclass
class TextTable:
    headers: list[str]
    rows: list[list[str]]
    words: set[int] = field(default_factory=set)  # the columns that are not numbers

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
    """With `worst`, ranks count from the bottom."""
    written = value_format(each.value for each in group.ranked)
    table = TextTable(["#"], [[str(place(group, each, worst))] for each in shown])
    if not group.merge_seeds or any(each.is_fresh for each in shown):
        table.add(group.metric, [written(each.value) for each in shown])
    if any(each.estimate or each.diverged_seeds or each.failed_seeds for each in shown):
        table.add("mean", [written(each.estimate.mean) if each.estimate else "" for each in shown])
        half_widths = [each.half_width for each in shown]
        table.add(f"{LEVEL:.0%}", ["" if each is None else f"±{written(each)}" for each in half_widths])
        table.add("seeds", [_seeds(each) for each in shown])
    if any(each.tied for each in group.ranked[1:]):
        table.add("", ["tied" if each.tied else "" for each in shown], is_words=True)
    if ids:
        table.add("id", [each.result.record.short_id for each in shown], is_words=True)
    table.add_keys(group.keys, [each.result for each in shown])
    if "epoch" not in group.keys and len({each.result.record.epochs for each in group.ranked}) > 1:
        table.add(progress_heading(group.results), [str(each.result.record.epochs) for each in shown])
    return table


def front_table(group: Group, front: Front) -> TextTable:
    written = value_format(each.value for each in group.ranked)
    table = TextTable(["#"], [[str(each.rank)] for each in front.members])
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
    """For trials in any state, with the value that they have reached."""
    table = TextTable([], [[] for _ in results])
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
    return "no value" if record.state == State.COMPLETED and result.value is None else ""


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
    metric = f"{'mean ' * group.merge_seeds}{group.metric} {group.objective.in_words(name)}"
    return metric if group.goal == "max" else f"{metric} (lower is better)"


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.record.state for result in results)
    in_order = sorted(counts, key=lambda state: (state != State.COMPLETED, list(State).index(state)))
    return ", ".join(f"{counts[state]:,} {state}" for state in in_order)


def certainty(group: Group) -> str:
    """How far the winner can be trusted. The group has one."""
    winner, *rest = group.ranked
    written = value_format(each.value for each in group.ranked)
    known, doubt = winner.estimate, why_unconfirmed(group, winner)
    if known is None or known.low is None:
        sentences = [] if rest else ["It is the only completed trial."]
        if rest and not winner.is_fresh and not any(each.estimate for each in rest[:1]):
            lead = abs(winner.score - rest[0].score)
            if not (winner.failed_seeds or winner.diverged_seeds):
                sentences = [f"#1 leads #2 by {written(lead)}." if lead else "#1 and #2 are level."]
        if rest and not doubt:
            sentences.append("One run each cannot tell a lead from seed noise.")
    else:
        seeds = count(known.seeds, "fresh seed" if winner.is_fresh else "seed")
        interval = f"{LEVEL:.0%} interval {written(known.low)} to {written(known.high)}"
        sentences = [f"#1 averages {written(known.mean)} on {seeds} ({interval})."]
        if known.low == known.high:
            sentences.append("Every seed gave the same value: does the program use its seed?")
        if tied := [each for each in rest if each.tied]:
            sentences.append(f"Tied with it, within seed noise: {_places(tied)}.")
        if behind := [each for each in rest if each.tied is False]:
            sentences.append(f"Clearly behind: {_places(behind)}.")
        if rest and not tied and not behind:
            sentences.append("No other was repeated enough to compare.")
    if shaky := [each for each in group.ranked if each.diverged_seeds]:
        sentences.append(f"Diverged on some seeds, which the means leave out: {_places(shaky)}.")
    if crashed := [each for each in group.ranked if each.failed_seeds]:
        sentences.append(f"Failed on some seeds, which the means leave out: {_places(crashed)}.")
    return " ".join([f"#1 is not confirmed: {doubt}.", *sentences] if doubt else sentences)


def why_unconfirmed(group: Group, standing: Standing) -> str:
    """Empty for a trial that is confirmed, or was never repeated."""
    if standing.is_confirmed or not standing.was_repeated:
        return ""
    written = value_format(each.value for each in group.ranked)
    counts = {
        "failed": standing.failed_seeds,
        "diverged": standing.diverged_seeds,
        "not finished": standing.open_seeds,
    }
    good = len(standing.seeds) if standing.is_fresh else 0
    reasons = []
    if bad := [f"{number} {what}" for what, number in counts.items() if number]:
        reasons.append(f"of {count(good + sum(counts.values()), 'repeat')}, {listing(bad)}")
    if rival := standing.overtaken_by:
        whose = "the one that completed gave" if good == 1 else "those that completed average"
        ours = whose if bad else "its one repeat gave" if good == 1 else "its repeats average"
        theirs = "" if rival.is_fresh else ", which was not repeated"
        reasons.append(
            f"{ours} {written(standing.score)}, behind the {written(rival.score)} of #{rival.rank}{theirs}"
        )
    return "; ".join(reasons) or "it was repeated only once"


def _places(standings: Sequence[Standing]) -> str:
    named = [f"#{each.rank}" for each in standings[:_MOST_NAMED]]
    return listing(named + ([f"{len(standings) - _MOST_NAMED} more"] if standings[_MOST_NAMED:] else []))


def _seeds(standing: Standing) -> str:
    good, bad = len(standing.seeds), standing.diverged_seeds + standing.failed_seeds
    return f"{good}/{good + bad}" if bad else str(good or "")
