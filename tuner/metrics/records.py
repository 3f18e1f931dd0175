"""Records, the numbers in them, and the summary of a curve."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.metrics.axis import Counting

Row = dict[str, Any]
Curve = Sequence[tuple[int | float, float]]  # (progress, finite value), by progress

MOST_POINTS = 3000  # of a curve that listings and searches get
NOT_JUDGED = "not_judged"  # in a row whose values were taken before or after training: which of the two

_decoder = json.JSONDecoder()
# As Python, PyTorch, NumPy and JAX print one number: tensor(0.8, device='cuda:0'), np.float32(0.8), [0.8]
_PRINTED_NUMBER = re.compile(r"\s*(?:[\w.]+\()?\[*\s*([^\s,()\[\]%]+?)[.,]?\s*%?\]*(?:(?:, *\w+=.*)?\))?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?[.,]?\s*")
_DECIMAL_COMMA = re.compile(r"\s*([-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?)[.,]?\s*%?\s*")


class Comma(Enum):
    """What a number shows about the commas of the program that wrote it."""

    NOTHING = "12"
    UNCLEAR = "1,234"
    DECIMAL = "0,91"
    NOT_DECIMAL = "0.91"


def records_in(written: bytes) -> tuple[list[Row], bool]:
    """The JSON objects on a line, and whether the line was whole. A kill may have run two lines together."""
    line = written.decode("utf-8-sig", errors="replace")
    if not line.strip():
        return [], True
    try:
        record = json.loads(line)
        return ([record], True) if isinstance(record, dict) else ([], False)
    except ValueError:
        pass
    salvaged = []
    start = line.find("{")
    while start >= 0:
        try:
            record, end = _decoder.raw_decode(line, start)
            if "epoch" in record:  # otherwise it may be an object nested in a torn record
                salvaged.append(record)
        except ValueError:
            end = start + 1
        start = line.find("{", end)
    return salvaged, False


def flattened(record: Row) -> Row:
    """The record with its nested keys joined by a slash."""
    if not any(isinstance(value, dict) for value in record.values()):
        return record
    flat: Row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}/{name}": inner for name, inner in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def comma_in(value: object) -> Comma:
    if isinstance(value, float) and value % 1 > 0:
        return Comma.NOT_DECIMAL
    if not isinstance(value, str) or "," not in value:
        return Comma.NOTHING
    if _THOUSANDS.fullmatch(value):
        return Comma.UNCLEAR if _DECIMAL_COMMA.fullmatch(value) else Comma.NOT_DECIMAL
    return Comma.DECIMAL if _DECIMAL_COMMA.fullmatch(value) else Comma.NOTHING


def number_in(row: Row, key: str) -> float | None:
    """The one number under that key, in any of the ways in which programs write one."""
    value = row.get(key)
    if type(value) is float:
        return value
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        value = value.replace(",", "")
    elif isinstance(value, str) and (decimal := _DECIMAL_COMMA.fullmatch(value)):
        value = decimal[1].replace(".", "").replace(",", ".")
    if isinstance(value, str) and (printed := _PRINTED_NUMBER.fullmatch(value)):
        value = printed[1]
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def last_numbers(rows: Iterable[Row], keys: Sequence[str]) -> dict[str, float]:
    """The last finite value of each of the keys."""
    found = ((key, number_in(row, key)) for row in rows if NOT_JUDGED not in row for key in keys)
    return {key: value for key, value in found if value is not None and math.isfinite(value)}


def as_numbers(texts: dict[str, str]) -> Row:
    """The texts as numbers. One that is no number, or that shows its comma, stays text for a message."""
    numbers = {key: number_in(texts, key) if comma_in(texts[key]) == Comma.NOTHING else None for key in texts}
    return {key: texts[key] if number is None else plain(number) for key, number in numbers.items()}


def plain(number: float) -> float:
    """A whole number without its point."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else number


def curve_of(rows: Iterable[Row], metric: str) -> Curve:
    values = ((row["epoch"], number_in(row, metric)) for row in rows if NOT_JUDGED not in row)
    return [(epoch, value) for epoch, value in values if value is not None and math.isfinite(value)]


@dataclass(frozen=True, slots=True)
class Summary:
    """What listings need, so that they read one small file per trial."""

    metric: str
    epochs: int | float
    curve_epochs: list[int | float]
    curve_values: list[float]
    keys: list[str]
    damaged: int
    counting: Counting | None = None  # as far as it was known


def summarise(rows: list[Row], metric: str, damaged: int) -> Summary:
    curve = curve_of(rows, metric)
    return Summary(
        metric=metric,
        epochs=rows[-1]["epoch"] if rows else 0,
        curve_epochs=[epoch for epoch, _ in curve],
        curve_values=[value for _, value in curve],
        keys=sorted({key for row in rows for key in row} - {"epoch", NOT_JUDGED}),
        damaged=damaged,
    )


def missing_metric(metric: str, reported: Iterable[str]) -> str:
    """What to tell someone whose program finished without ever reporting the search's metric."""
    keys = sorted(set(reported) - {"epoch"})
    if not keys:
        example = f'{{"epoch": 1, "{metric}": 0.5}}'
        return f"the program reported no metric; have it append lines such as {example} to $TUNE_METRICS"
    return (
        f"the program never reported {metric}, only {', '.join(keys)}; "
        f"set search.metric to one of those{did_you_mean(metric, keys)}"
    )
