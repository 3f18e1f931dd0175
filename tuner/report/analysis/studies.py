"""The curves that are plotted of a set of comparable trials, for the page and the figures alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from tuner.common.state import State
from tuner.common.wording import short_names
from tuner.metrics.records import Curve
from tuner.report.load.results import Result, describe, parameter_count, text_of
from tuner.report.standings.group import Group
from tuner.report.standings.standing import Standing
from tuner.report.standings.standings import Standings

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
MOST_IN_BACKGROUND = 150  # further grey curves only darken the plot
MOST_POINTS = 50


@dataclass(frozen=True)
class Model:
    name: str
    parameters: int
    value: float


@dataclass(frozen=True)
class Line:
    """The curve of a trial, or the mean curve of a configuration's runs."""

    result: Result
    standing: Standing | None
    label: str = ""

    @property
    def is_mean(self) -> bool:
        return bool(self.standing and self.standing.completed[1:])

    def curves(self) -> tuple[Curve, Curve, Curve]:
        """The lowest run, the mean and the highest run."""
        return self.standing.curves() if self.standing and self.is_mean else (self.result.curve,) * 3


@dataclass(frozen=True)
class Study:
    group: Group
    leaders: list[Line]  # drawn in colour, with a label
    baseline: Line | None  # drawn dashed, unless it is among the leaders
    background: list[Line]  # drawn in grey: all the other curves, or an even sample of them
    curves: int  # how many there are in all
    models: list[Model]
    is_log: bool  # a loss that spans orders of magnitude needs a logarithmic axis


def studies(standings: Standings) -> list[Study]:
    """The curves to plot for each contest."""
    return [study_of(contest.whole, contest.parts) for contest in standings.contests]


def thinned(curve: Curve, keep_epoch: float | None = None) -> Curve:
    """At most about MOST_POINTS of a curve, with its ends and the given epoch."""
    step = -(-len(curve) // MOST_POINTS)
    return [point for n, point in enumerate(curve) if n % step == 0 or point[0] in (keep_epoch, curve[-1][0])]


def study_of(whole: Group, parts: Sequence[Group]) -> Study:
    counted = {run for each in whole.ranked for run in each.completed}
    drawn = [Line(each.result, each) for each in whole.ranked]
    drawn += [Line(each, None) for each in whole.results if each.curve and each not in counted]
    drawn.sort(key=lambda line: line.result.sort_key)
    # The groups take turns, so that each has a curve in colour before any has two.
    turns = zip_longest(*(_leaders(part, f"{part.name} " * bool(parts[1:])) for part in parts))
    leaders = [each for turn in turns for each in turn if each][: len(PALETTE)]
    coloured, baseline = {line.result for line in leaders}, None
    if (known := whole.baseline) and known.result not in coloured:
        baseline = Line(known.result, known, "baseline")
        coloured.add(known.result)
    others = [line for line in drawn if line.result not in coloured]
    values = [value for line in drawn for _, value in line.result.curve] if whole.goal == "min" else []
    background = others[:: max(-(-len(others) // MOST_IN_BACKGROUND), 1)]
    return Study(whole, leaders, baseline, background, len(drawn), _models(parts), spans_decades(values))


def spans_decades(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) > 30 * min(values)


def _leaders(group: Group, prefix: str) -> list[Line]:
    """The curves that get a colour: the best ranked, and then running trials.

    Each is labelled by the keys that best tell them apart.
    """
    running = [each for each in group.apart if each.curve and each.record.state == State.RUNNING]
    if not group.ranked:
        running = [each for each in group.apart if each.curve]
    ranked = group.ranked[: len(PALETTE) - min(len(running), 2)]
    lines = [Line(each.result, each, f"#{each.rank}" + " baseline" * each.is_baseline) for each in ranked]
    lines = [*lines, *(Line(each, None, str(each.record.state)) for each in running)][: len(PALETTE)]
    results = [line.result for line in lines]
    keys = sorted(group.keys, key=lambda key: -len({text_of(each.get(key)) for each in results}))
    enough = 3
    while enough < len(keys[:6]) and len({describe(each, keys[:enough]) for each in results}) < len(results):
        enough += 1
    names = {key: short_names([text_of(each.get(key)) for each in results]) for key in keys[:enough]}
    labelled = []
    for number, line in enumerate(lines):
        values = [f"{key}={names[key][number]}" for key in names if line.result.get(key) is not None]
        if line.standing and line.is_mean:
            values.append(f"(mean of {len(line.standing.completed)})")
        labelled.append(replace(line, label=" ".join([prefix + line.label, *values])))
    return labelled


def _models(groups: Sequence[Group]) -> list[Model]:
    """The winner of each model in each group."""
    models = []
    for group in groups:
        winners = {each.result.record.run: each for each in reversed(group.ranked)}
        for run, winner in winners.items():
            name = text_of(winner.result.get("model") or run) if len(winners) > 1 else group.name
            if parameters := parameter_count(winner.result):
                models.append(Model(name, parameters, winner.score))
    return models if len({model.parameters for model in models}) > 1 else []
