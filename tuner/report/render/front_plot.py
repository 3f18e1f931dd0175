"""A front as a small picture. It is plain SVG, so that it follows the page's colours and needs no script."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tuner.report.analysis.fronts import Front
from tuner.report.load.results import describe
from tuner.report.standings.group import Group

WIDTH, HEIGHT, LEFT, BELOW, MARGIN = 420, 260, 62, 44, 14
_TICKS = 4


def front_plot(group: Group, front: Front) -> dict[str, Any]:
    x_of, x_ticks = _axis(list(front.values.values()), LEFT + MARGIN, WIDTH - 2 * MARGIN)
    y_of, y_ticks = _axis([each.score for each in front.values], HEIGHT - BELOW - MARGIN, MARGIN)
    places = {each: (x_of(value), y_of(each.score)) for each, value in front.values.items()}
    first, *rest = (places[each] for each in reversed(front.members))
    dots = [
        {
            "at": place,
            "is_member": each in front.members,
            "title": f"#{each.rank} {describe(each.result, group.keys, short=True)}",
        }
        for each, place in places.items()
    ]
    return {
        "size": (WIDTH, HEIGHT),
        "corner": (LEFT, HEIGHT - BELOW),
        "steps": f"M{first[0]},{first[1]}" + "".join(f"H{x}V{y}" for x, y in rest),
        "dots": sorted(dots, key=lambda dot: bool(dot["is_member"])),
        "x": {"title": front.second.metric, "ticks": x_ticks},
        "y": {"title": group.metric, "ticks": y_ticks},
    }


def _axis(
    values: Sequence[float], start: int, end: int
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    is_log = min(values) > 0 and max(values) > 30 * min(values)
    scaled: Callable[[float], float] = math.log if is_log else float
    low, high = scaled(min(values)), scaled(max(values))

    def position(value: float) -> float:
        return round(start + (end - start) * ((scaled(value) - low) / (high - low) if high > low else 0.5), 1)

    evenly = [low + (high - low) * step / (_TICKS - 1) for step in range(_TICKS if high > low else 1)]
    evenly = [math.exp(value) for value in evenly] if is_log else evenly
    digits = (
        next((n for n in range(2, 9) if len({f"{value:.{n}g}" for value in evenly}) == len(evenly)), 9) + 1
    )
    rounded = [float(f"{value:.{digits}g}") for value in evenly]
    return position, [(position(value), f"{value:g}".replace("e+0", "e")) for value in rounded]
