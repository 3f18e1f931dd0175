"""What mattered, as the texts that the terminal, the page and the figures share."""

import math
from collections.abc import Callable

from tuner.common.state import State
from tuner.report.analysis.effects.summary import Cell, HeatMap, Importance
from tuner.report.analysis.findings import Finding
from tuner.report.render.tables import TextTable
from tuner.search.objective import LEVEL


def share_text(share: Importance) -> str:
    if share.importance is None:
        return share.remark
    return f"{share.importance:.0%}" if share.importance >= 0.005 else "<1%"


def importance_table(finding: Finding) -> TextTable:
    shares = finding.effects.importances
    table = TextTable(["key"], [[each.key] for each in shares], {0})
    table.add("importance", list(map(share_text, shares)))
    table.add(f"{LEVEL:.0%} interval", [f"{each.low:.0%} to {each.high:.0%}" for each in shares])
    if any(best := list(map(finding.effects.best_of, shares))):
        table.add("best on average", best, is_words=True)
    return table


def cell_value(heat: HeatMap, cell: Cell) -> float | None:
    """The number that colours a heat map's cell; None if the cell shows no number."""
    if cell.measured is not None:
        return cell.measured
    return None if not cell.average or cell.only_broke or heat.is_vague(cell) else cell.average.value


def estimate_texts(cell: Cell) -> tuple[str, str]:
    """A cell's estimate and half of its interval, with no more digits than the interval warrants."""
    assert cell.average
    value, half = cell.average.value, (cell.average.high - cell.average.low) / 2
    decimals = max(1 - math.floor(math.log10(max(half, abs(value) / 1000, 1e-12))), 0)
    return f"{value:.{decimals}f}", f"±{half:.{decimals}f}"


def cell_text(heat: HeatMap, cell: Cell, written: Callable[[float], str]) -> str:
    value = cell_value(heat, cell)
    if value is not None:
        return written(value) if cell.measured is not None else f"≈{estimate_texts(cell)[0]}"
    if cell.only_broke:
        return " or ".join(state for state in (State.FAILED, State.DIVERGED) if state in cell.states)
    return ("untried" if cell.is_untried else "?") if cell.exists else ""
