"""Sparklines, bars and small charts, and tables of trials that carry them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from tuner.cli.tables import Styled, has_blocks, page_width, paint, paragraph, printable, table
from tuner.report.analysis.problems import Notice
from tuner.report.load.results import Result
from tuner.report.render.tables import Grid
from tuner.wording import value_format

STATE_STYLES = {
    "completed": "green",
    "running": "cyan",
    "paused": "yellow",
    "cancelled": "yellow",
    "diverged": "magenta",
    "failed": "red",
    "pending": "dim",
    "stopped": "dim",
}
SPARK_WIDTHS = (12, 8, 5)  # the first that fits


@dataclass(frozen=True)
class Scale:
    """One for all the trials of a sweep, so that a trial's curve looks the same in every table."""

    epochs: int
    low: float
    high: float

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Scale":
        drawn = [each for each in results if each.curve]
        if not drawn:
            return cls(1, 0, 0)
        epochs = max(max(each.curve[-1][0], each.planned_epochs or 1) for each in drawn)
        values = sorted(each.curve[end][1] for each in drawn for end in (0, -1))
        best = min(drawn, key=lambda each: each.badness).value or 0
        # The poorest tenth is cut off: one loss that explodes would flatten every other curve.
        spared = len(values) // 10
        if drawn[0].goal == "min":
            return cls(epochs, min(values[0], best), values[-1 - spared])
        return cls(epochs, values[spared], max(values[-1], best))

    def sparkline(self, result: Result, width: int) -> str:
        span, levels = self.high - self.low, _levels()
        values = _sample(result, self.epochs, min(self.epochs, width))
        shares = (min(max((value - self.low) / span, 0), 1) if span else 0.4 for value in values)
        return "".join(levels[round(7 * share)] for share in shares)


def _levels() -> str:
    return "▁▂▃▄▅▆▇█" if has_blocks() else "_.-=+*%#"


def _sample(result: Result, epochs: int, width: int) -> list[float]:
    """The value at the end of each of `width` equal stretches of `epochs`, as far as the curve goes."""
    curve = result.curve
    reached = max(-(-curve[-1][0] * width // epochs), 1) if curve else 0
    ends = (bisect_right(curve, (n + 1) * epochs / width, key=itemgetter(0)) for n in range(reached))
    return [curve[max(end - 1, 0)][1] for end in ends]


def trial_table(
    grid: Grid, results: Sequence[Result], scale: Scale, *, has_winner: bool = False
) -> list[str]:
    """The grid with colours, and with curves unless they alone would make it too wide."""
    rows: list[list[Any]] = [list(row) for row in grid.rows]
    if grid.headers[0] == "state":
        rows = [[Styled(state, STATE_STYLES[state]), *rest] for state, *rest in rows]
    if has_winner:
        rows[0] = [Styled(cell, "bold green") for cell in rows[0]]
    without = table(grid.headers, rows, indent=2)
    headers, remarks = grid.headers, [""] * len(rows)
    if headers[-1] == "":  # a remark, such as the cause of a failure, takes the curve's place
        headers, remarks = headers[:-1], [row.pop() for row in rows]
    for width in SPARK_WIDTHS if any(len(each.curve) > 1 for each in results) else ():
        curves = [scale.sparkline(each, width) for each in results]
        drawn = [[*row, remarks[n] or Styled(curves[n], "blue")] for n, row in enumerate(rows)]
        if len(lines := table([*headers, "curve"], drawn, indent=2)) <= len(without):
            return lines
    return without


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
    columns = [
        value for value in _sample(result, epochs, min(epochs, room)) for _ in range(room // epochs or 1)
    ]
    eighths = [1 + round((8 * height - 1) * ((v - low) / (high - low) if high > low else 1)) for v in columns]
    blocks = " " + _levels()
    lines = []
    for row in reversed(range(height)):
        drawn = "".join(blocks[min(max(filled - 8 * row, 0), 8)] for filled in eighths).rstrip()
        lines.append(f"  {labels.get(row, ''):>{margin}}  {paint(drawn, 'blue')}")
    last = f"epoch {epochs}"
    return [
        *lines,
        " " * (margin + 4) + paint(f"{'1' * (epochs > 1):<{len(columns) - len(last)}}{last}", "dim"),
    ]


def notice_lines(notice: Notice, *, indent: int = 0, style: str = "yellow") -> list[str]:
    """A command is never wrapped, so that it can be copied."""
    lines = paragraph(notice.text, indent=indent, style=style)
    return lines + ([" " * (indent + 2) + paint(printable(notice.command), "bold")] if notice.command else [])


def stacked(blocks: Sequence[Sequence[str]]) -> list[str]:
    """Blocks of lines with a blank line between them."""
    return [line for block in blocks if block for line in ["", *block]][1:]
