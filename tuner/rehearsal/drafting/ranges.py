"""What to search when the user names nothing: ranges around the command's own values."""

from collections.abc import Sequence
from typing import Any

from tuner.rehearsal.drafting.settings import Setting

_RATE = r"((base|init|initial|max|peak|start|optim|opt)_?)?(lr|learning_?rate)(0|_base|_init|_max)?|blr|eta0?"
_OTHER_RATE = r"(?!min|warmup|final|end)\w+_(lr|learning_rate)|lr_[a-z]"
_DECAY, _MOMENTUM, _DROPOUT = r"wd|weight_?decay|l2(_reg)?", "momentum", r"dropout(_rate|_prob)?"


def drafted_ranges(settings: Sequence[Setting]) -> list[tuple[Setting, dict[str, Any]]]:
    """The learning rate wherever it is set, and the other usual keys where the user chose a value."""
    numbers = [each for each in settings if type(each.value) in (int, float) and each.value > 0]
    rates = [each for each in numbers if each.is_called(_RATE)]
    rates = [each for each in rates if each.words] or rates[:1]
    rates = rates or [each for each in numbers if each.is_called(_OTHER_RATE)][:2]
    found = [(each, _around(each.value)) for each in rates]
    for each in numbers:
        if each.value >= 1 or (rates and not (each.words or each.config)):
            continue
        if each.is_called(_DECAY):
            found.append((each, _around(each.value)))
        elif each.is_called(_MOMENTUM):
            found.append(
                (
                    each,
                    {
                        "low": min(0.8, _round(each.value / 2 + 0.35), each.value),
                        "high": max(0.95, each.value),
                    },
                )
            )
        elif each.is_called(_DROPOUT):
            found.append((each, {"low": 0.0, "high": max(0.5, each.value)}))
    config = next((each.config for each, _ in found if each.config), None)
    return [(each, span) for each, span in found if each.config in (None, config)]


def _around(value: float) -> dict[str, Any]:
    return {"low": _round(value / 10), "high": _round(value * 10), "log": True}


def _round(value: float) -> float:
    return float(f"{value:.3g}")
