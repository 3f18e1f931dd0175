"""Everything that is plotted about a set of comparable trials, for the page and the figures alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.metrics import Curve
from tuner.report.analysis import effects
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
    observed: list[Result]
    axes: list[effects.Axis]
    heat_maps: list[effects.HeatMap]
    models: list[Model]
    is_log: bool  # a loss that spans orders of magnitude needs a logarithmic axis


def studies(groups: Sequence[Group]) -> list[Study]:
    """For each contest, all its groups together and then each by itself."""
    found = []
    for whole, parts in contests(groups):
        found.append(_study(whole, _models(parts)))
        found += [_study(part, []) for part in parts if part is not whole]
    return found


def thinned(curve: Curve, keep_epoch: int | None = None) -> Curve:
    """At most about MOST_POINTS of a curve, with its ends and the given epoch."""
    step = -(-len(curve) // MOST_POINTS)
    return [point for n, point in enumerate(curve) if n % step == 0 or point[0] in (keep_epoch, curve[-1][0])]


def _study(group: Group, models: list[Model]) -> Study:
    drawn = sorted((each for each in group.results if each.curve), key=lambda each: each.sort_key)
    leaders = [(f"#{each.rank}", each.result) for each in group.ranked[: len(PALETTE)]]
    leaders = leaders or [(each.record.state, each) for each in drawn[: len(PALETTE)]]
    others = [each for each in drawn if all(each is not leader for _, leader in leaders)]
    observed = effects.observed(group.results)
    axes = effects.axes(observed, group.keys)
    telling = [axis.key for axis in axes][:3] or group.keys[:3]
    values = [value for each in drawn for _, value in each.curve] if group.goal == "min" else []
    return Study(
        group,
        [(f"{mark} {describe(result, telling)}".strip(), result) for mark, result in leaders],
        others[:: max(-(-len(others) // MOST_IN_BACKGROUND), 1)],
        len(drawn),
        observed,
        axes,
        effects.heat_maps(observed, axes),
        models,
        bool(values) and min(values) > 0 and max(values) > 30 * min(values),
    )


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
