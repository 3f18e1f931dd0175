"""The picture of a search over scales, as marks that the page and the figures both draw.

For each searched key, one plot has the metric against the key with a curve for each scale. For a number,
a second has its best value against the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from tuner.report.load.folders import Folder
from tuner.report.load.scales import predictors
from tuner.search.domain import Options, is_number
from tuner.search.scales.coordinates import Number
from tuner.search.scales.model import Model
from tuner.search.scales.prediction import Prediction, Predictor
from tuner.space.spelling import spell
from tuner.space.stages import in_words

_STEPS = 41
_FAR = 4  # in units of the model's loss: a training so far behind its scale's best would flatten the curves
_ELSEWHERE = 0.3  # likewise: what a training's other keys may cost before it is drawn hollow

# `band` goes round its outline. `crosses` stand on the edge of the plot that is worst.
Kind = Literal["dots", "rings", "crosses", "line", "band", "interval", "diamond"]


@dataclass(frozen=True)
class Marks:
    kind: Kind
    points: list[tuple[float, float]]
    scale: int | None = None  # that gives them their colour


@dataclass(frozen=True)
class PlotAxis:
    title: str
    is_log: bool = False
    names: dict[float, str] = field(default_factory=dict)  # by position, in place of numbers


@dataclass(frozen=True)
class Plot:
    x: PlotAxis
    y: PlotAxis
    marks: list[Marks]


@dataclass(frozen=True)
class Picture:
    name: str
    scales: list[str]  # in words
    rows: list[list[Plot]]  # one for each searched key
    remarks: list[str]  # the prediction for the last scale, and how far it can be trusted


def pictures(folders: Sequence[Folder]) -> list[Picture]:
    found = [
        picture_of(f"{name} in {folder.label}" if folders[1:] else name, predictor)
        for folder in folders
        for name, predictor in predictors(folder).items()
        if predictor.searched
    ]
    return [each for each in found if each.rows]


def picture_of(name: str, predictor: Predictor) -> Picture:
    space, prediction = predictor.model.space, predictor.predict(predictor.scales[-1])
    rows = [
        [_by_number(predictor, index, number), _by_scale(predictor, index, number, prediction)]
        for index, number in enumerate(space.numbers)
    ]
    rows += [[_by_choice(predictor, index, axis)] for index, axis in enumerate(space.choices.values())]
    values = [each.in_words() for each in prediction.estimates if each.value is not None]
    summary = f"The best values at {in_words(prediction.scale)}: {'; '.join(values)}." if values else ""
    remarks = list(filter(None, [summary, *prediction.notes, predictor.check()]))
    return Picture(name, list(map(in_words, predictor.scales)), rows, remarks)


def _by_number(predictor: Predictor, index: int, number: Number) -> Plot:
    model, marks = predictor.model, list[Marks]()
    across = number.value(model.rows[:, index])
    is_hollow = np.zeros(len(across), dtype=bool)
    for scale in model.trained:
        here, options = model.scales == scale, _best_options(predictor, scale)
        along = partial(_along, model, scale, options, index)
        fitted = model.expected(model.rows[here], model.options[here], model.ladder.places[scale])
        cost = along(model.rows[here, index]) - fitted
        is_hollow[here] = cost > _ELSEWHERE * model.unit
        if scale in predictor.searched:
            steps = np.linspace(0, 1, _STEPS)
            scores = along(steps)
            is_shown = scores > np.nanmax(model.scores[here]) - _FAR * model.unit
            values = _metric(predictor, scores[is_shown])
            marks.append(Marks("line", _pairs(number.value(steps[is_shown]), values), scale))
    return _with_trainings(predictor, PlotAxis(number.key, number.is_log), marks, across, is_hollow)


def _along(model: Model, scale: int, options: np.ndarray, index: int, coordinates: np.ndarray) -> np.ndarray:
    """The fitted scores at a scale as one number varies, and the others stay at their best."""
    place = model.ladder.places[scale]
    rows = np.tile(np.clip(model.bottom(place, options)[0], 0, 1), (len(coordinates), 1))
    rows[:, index] = coordinates
    return model.expected(rows, np.tile(options, (len(rows), 1)), place)


def _by_choice(predictor: Predictor, index: int, axis: Options) -> Plot:
    model, marks = predictor.model, list[Marks]()
    taken, is_best = model.options[:, index], np.zeros(len(model.scores), dtype=bool)
    for scale in model.trained:
        shown = np.flatnonzero((model.scales == scale) & _is_near(predictor))
        bests = {taken[n]: n for n in sorted(shown, key=model.scores.__getitem__)}
        chosen = [bests[option] for option in sorted(bests)]
        is_best[chosen] = True
        marks.append(Marks("line", _pairs(taken[chosen], _metric(predictor, model.scores[chosen])), scale))
    names = {float(n): ", ".join(map(spell, axis.options[n].values())) for n in np.unique(taken)}
    return _with_trainings(predictor, PlotAxis(", ".join(axis.keys), names=names), marks, taken, ~is_best)


def _with_trainings(
    predictor: Predictor, x: PlotAxis, marks: list[Marks], across: np.ndarray, is_hollow: np.ndarray
) -> Plot:
    model, is_near = predictor.model, _is_near(predictor)
    drawn = [*model.scores[is_near], *(_metric(predictor, y) for each in marks for _, y in each.points)]
    edge = min(drawn) - 0.06 * (np.ptp(drawn) or model.unit)
    values = _metric(predictor, np.where(is_near, model.scores, edge))
    kinds: dict[Kind, Any] = {"crosses": ~is_near, "rings": is_near & is_hollow, "dots": is_near & ~is_hollow}
    for scale in np.unique(model.scales):
        for kind, which in kinds.items():
            chosen = which & (model.scales == scale)
            marks.append(Marks(kind, _pairs(across[chosen], values[chosen]), int(scale)))
    return Plot(x, PlotAxis(predictor.sweep.search.metric), [each for each in marks if each.points])


def _by_scale(predictor: Predictor, index: int, number: Number, prediction: Prediction) -> Plot:
    """The plot of a key's best value against the scale, whose axis is logarithmic."""
    model, places, marks = predictor.model, predictor.ladder.places, list[Marks]()
    across = np.cumsum([0, *np.linalg.norm(np.diff(places, axis=0), axis=1)])
    estimate = next((each for each in prediction.estimates if each.key == number.key), None)
    if estimate and estimate.value is not None:
        options = _best_options(predictor, model.trained[-1])
        # Just beside each scale, so that the line is the trend, without that scale's own shift.
        steps = np.linspace(0, across[-1], _STEPS)
        between = np.column_stack([np.interp(steps, across, column) for column in places.T]) + 1e-6
        weights = model.weights_at(places[-1])
        bottoms = np.array([model.bottom(place, options, weights) for place in between])[:, :, index]
        middle, low, high = number.value(np.clip(bottoms, 0, 1)).T
        ends = [number.low if estimate.low is None else estimate.low]
        ends += [number.high if estimate.high is None else estimate.high]
        marks += [
            Marks("band", _pairs(steps, low) + _pairs(steps, high)[::-1]),
            Marks("line", _pairs(steps, middle)),
            Marks("interval", _pairs([across[-1]] * 2, ends)),
            Marks("diamond", _pairs([across[-1]], [estimate.value])),
        ]
    for scale in model.trained:
        best = number.value(model.rows[_best_training(predictor, scale), index])
        marks.append(Marks("dots", _pairs([across[scale]], [best]), scale))
    keys = predictor.ladder.keys
    names = [", ".join(_briefly(scale[key]) for key in keys) for scale in predictor.scales]
    x = PlotAxis(", ".join(keys), names=dict(zip(across.tolist(), names, strict=True)))
    return Plot(x, PlotAxis(f"best {number.key}", number.is_log), marks)


def _briefly(value: Any) -> str:
    """A large number in few letters, such as 4e10 for 40000000000."""
    return f"{value:g}".replace("e+0", "e").replace("e+", "e") if is_number(value) else spell(value)


def _best_training(predictor: Predictor, scale: int) -> int:
    model = predictor.model
    return int(np.nanargmax(np.where(model.scales == scale, model.scores, np.nan)))


def _best_options(predictor: Predictor, scale: int) -> np.ndarray:
    return predictor.model.options[_best_training(predictor, scale)]


def _is_near(predictor: Predictor) -> np.ndarray:
    """For each training, whether it neither diverged nor ended far behind the best of its scale."""
    model = predictor.model
    best = np.full(len(predictor.scales), -np.inf)
    np.fmax.at(best, model.scales, model.scores)
    return model.scores > best[model.scales] - _FAR * model.unit


def _metric(predictor: Predictor, scores: Any) -> Any:
    """From scores, of which the higher is better, to the metric's values, and back."""
    return scores if predictor.sweep.search.goal == "max" else -scores


def _pairs(across: Any, up: Any) -> list[tuple[float, float]]:
    return [(float(x), float(y)) for x, y in zip(across, up, strict=True)]
