"""The curves that are plotted of a set of comparable trials, for the page and the figures alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from tuner.common.state import State
from tuner.metrics.records import Curve
from tuner.report.analysis.ranking import Group, contests
from tuner.report.load.results import Result, describe, parameter_count, text_of

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
GREY = "#aab2bd"
MOST_IN_BACKGROUND = 150  # further grey curves only darken the plot
MOST_POINTS = 50


@dataclass(frozen=True)
class Model:
    name: str
    parameters: int
    value: float


@dataclass(frozen=True)
class Study:
    group: Group
    leaders: list[tuple[str, Result]]  # drawn in colour, with a label
    background: list[Result]  # drawn in grey: all the other curves, or an even sample of them
    curves: int  # how many trials have one
    models: list[Model]
    is_log: bool  # a loss that spans orders of magnitude needs a logarithmic axis


def studies(groups: Sequence[Group]) -> list[Study]:
    """One for each contest."""
    return [study_of(whole, parts) for whole, parts in contests(groups)]


def thinned(curve: Curve, keep_epoch: float | None = None) -> Curve:
    """At most about MOST_POINTS of a curve, with its ends and the given epoch."""
    step = -(-len(curve) // MOST_POINTS)
    return [point for n, point in enumerate(curve) if n % step == 0 or point[0] in (keep_epoch, curve[-1][0])]


def study_of(whole: Group, parts: Sequence[Group]) -> Study:
    drawn = sorted((each for each in whole.results if each.curve), key=lambda each: each.sort_key)
    # The groups take turns, so that each has a curve in colour before any has two.
    in_turn = [each for turn in zip_longest(*map(_leaders, parts)) for each in turn if each][: len(PALETTE)]
    leaders = [(f"{name} {label}" if parts[1:] else label, result) for name, label, result in in_turn]
    others = [each for each in drawn if all(each is not leader for _, leader in leaders)]
    values = [value for each in drawn for _, value in each.curve] if whole.goal == "min" else []
    background = others[:: max(-(-len(others) // MOST_IN_BACKGROUND), 1)]
    return Study(whole, leaders, background, len(drawn), _models(parts), spans_decades(values))


def spans_decades(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) > 30 * min(values)


def _leaders(group: Group) -> list[tuple[str, str, Result]]:
    """The ranked, and then what runs. Each is labelled by the keys that best tell them apart."""
    running = [each for each in group.apart if each.curve and each.record.state == State.RUNNING]
    if not group.ranked:
        running = [each for each in group.apart if each.curve]
    ranked = group.ranked[: len(PALETTE) - min(len(running), 2)]
    marked = [(f"#{each.rank}", each.result) for each in ranked]
    marked = [*marked, *((str(each.record.state), each) for each in running)][: len(PALETTE)]
    results = [result for _, result in marked]
    keys = sorted(group.keys, key=lambda key: -len({text_of(each.get(key)) for each in results}))
    enough = 3
    while enough < len(keys) and len({describe(each, keys[:enough]) for each in results}) < len(results):
        enough += 1
    return [(group.name, f"{mark} {describe(each, keys[:enough])}".strip(), each) for mark, each in marked]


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
