"""Sparklines, bars and small charts, and tables of trials that carry them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from operator import itemgetter
from typing import Any

from tuner.cli.views.tables import Styled, crowding, table
from tuner.cli.views.text import has_blocks, page_width, paint
from tuner.common.state import State
from tuner.common.wording import value_format
from tuner.report.load.results import Result
from tuner.report.render.tables import TextTable

STATE_STYLES: dict[str, str] = {
    State.COMPLETED: "green",
    State.RUNNING: "cyan",
    State.PAUSED: "yellow",
    State.CANCELLED: "yellow",
    State.DIVERGED: "magenta",
    State.FAILED: "red",
    State.PENDING: "dim",
    State.STOPPED: "dim",
}
SPARK_WIDTHS = (12, 8, 5)  # the first that fits


@dataclass(frozen=True)
class Scale:
    """The axes of small curves. A sweep's trials share one, so that a curve looks the same in every table."""

    epochs: float
    low: float
    high: float

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Scale":
        drawn = [each for each in results if each.curve]
        if not drawn:
            return cls(1, 0, 0)
        epochs = max(max(each.curve[-1][0], each.planned_epochs or 1) for each in drawn)
        values = sorted(each.curve[end][1] for each in drawn for end in (0, -1))
        best = min(drawn, key=lambda each: each.sort_key).value or 0
        # The poorest tenth is cut off: one loss that explodes would flatten every other curve.
        spared = len(values) // 10
        if drawn[0].objective.goal == "min":
            return cls(epochs, min(values[0], best), values[-1 - spared])
        return cls(epochs, values[spared], max(values[-1], best))

    def sparkline(self, result: Result, width: int) -> str:
        span, levels = self.high - self.low, _levels()
        values = _sample(result, self.epochs, min(max(ceil(self.epochs), len(result.curve)), width))
        shares = (min(max((value - self.low) / span, 0), 1) if span else 0.4 for value in values)
        return "".join(levels[round(7 * share)] for share in shares)


def _levels() -> str:
    return "▁▂▃▄▅▆▇█" if has_blocks() else "_.-=+*%#"


def _sample(result: Result, epochs: float, width: int) -> list[float]:
    """The value at the end of each of `width` equal stretches of `epochs`, as far as the curve goes.

    The stretch that holds a judged best point shows that point, so that a spike which wins is seen.
    """
    curve = result.curve
    reached = max(ceil(curve[-1][0] * width / epochs), 1) if curve else 0
    ends = (bisect_right(curve, (n + 1) * epochs / width, key=itemgetter(0)) for n in range(reached))
    values = [curve[max(end - 1, 0)][1] for end in ends]
    if result.objective.judge == "best" and result.value is not None:
        values[max(ceil((result.value_epoch or 0) * width / epochs), 1) - 1] = result.value
    return values


def trial_table(texts: TextTable, scale: Scale, *, has_winner: bool = False) -> list[str]:
    """The table with colours, and with curves unless they alone would make it too wide."""
    rows: list[list[Any]] = [list(row) for row in texts.rows]
    results = texts.drawn
    for number in texts.minor:
        rows[number] = [Styled(cell, "dim") for cell in rows[number]]
    if texts.headers[0] == "state":
        rows = [[Styled(state, STATE_STYLES[state]), *rest] for state, *rest in rows]
    if has_winner:
        rows[0] = [Styled(cell, "bold green") for cell in rows[0]]
    if any(len(each.curve) > 1 for each in results):
        without = crowding(texts.headers, rows, indent=2)
        # A remark, such as the cause of a failure, takes the curve's place.
        with_remarks = rows if texts.headers[-1] == "" else [[*row, ""] for row in rows]
        headers = [*texts.headers[: len(with_remarks[0]) - 1], "curve"]
        for width in SPARK_WIDTHS:
            drawn = [
                [*cells, remark or Styled(scale.sparkline(result, width), "blue")]
                for (*cells, remark), result in zip(with_remarks, results, strict=True)
            ]
            if crowding(headers, drawn, indent=2) <= without:
                return table(headers, drawn, indent=2)
    return table(texts.headers, rows, indent=2)


def bar(share: float, width: int, style: str) -> str:
    full, empty = ("━", "─") if has_blocks() else ("#", "-")
    filled = int(share * width)
    return paint(full * filled, style) + paint(empty * (width - filled), "dim")


def chart(result: Result, height: int = 7) -> list[str]:
    """One trial's curve, from its worst value to its best."""
    values = [value for _, value in result.curve]
    low, high, epochs = min(values), max(values), max(result.curve[-1][0], 1)
    written = value_format([result.value])
    labels = {height - 1: written(high), 0: written(low)}
    margin = max(map(len, labels.values()))
    room = min(page_width(), 80) - margin - 4
    points = max(ceil(epochs), len(values))
    repeats = max(room // points, 1)
    columns = [value for value in _sample(result, epochs, min(points, room)) for _ in range(repeats)]
    shares = [(value - low) / (high - low) if high > low else 1 for value in columns]
    eighths = [1 + round((8 * height - 1) * share) for share in shares]
    blocks = " " + _levels()
    lines = []
    for row in reversed(range(height)):
        drawn = "".join(blocks[min(max(filled - 8 * row, 0), 8)] for filled in eighths).rstrip()
        lines.append(f"  {labels.get(row, ''):>{margin}}  {paint(drawn, 'blue')}")
    last = f"{result.progress_name} {epochs:.8g}"
    first = "1" if epochs > 1 else ""
    axis = first.ljust(len(columns) - len(last)) + last
    return [*lines, " " * (margin + 4) + paint(axis, "dim")]
