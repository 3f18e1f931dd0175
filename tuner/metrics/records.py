"""Reading what a program reported, however it was cut off."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.common.files import read_bytes

Row = dict[str, Any]
Curve = Sequence[tuple[int | float, float]]  # (progress, finite value), by progress

MOST_POINTS = 3000  # of a curve that listings and searches get

_decoder = json.JSONDecoder()
# As Python, PyTorch, NumPy and JAX print one number: tensor(0.8, device='cuda:0'), np.float32(0.8), [0.8]
_PRINTED_NUMBER = re.compile(r"\s*(?:[\w.]+\()?\[*\s*([^\s,()\[\]%]+?)[.,]?\s*%?\]*(?:(?:, *\w+=.*)?\))?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?[.,]?\s*")
_SO_FAR = re.compile(r"best|lowest|(?<![a-z])min(?![a-z])")
_LOWER_IS_BETTER = re.compile(
    r"(?!gloss)\w*loss(es|val|test|train)?|\w*errors?|(val|test|train|rel|abs|top|mean|avg|max)?err(rate)?"
    r"|\w*perplexity|ppl|nll|bp[bcd]|xent|ce|bce"
    r"|crossentropy|[wc]er|eer|r?msl?e|s?mape|mae|ece|brier|fid|lpips|regret|cost|latency|seconds"
)
_HIGHER_IS_BETTER = re.compile(
    r"acc|accuracy|top|f1|precision|recall|auc|auroc|auprc|m?ap|m?iou|dice|bleu|rouge|psnr|ssim|ndcg|mrr|r2"
    r"|reward|return|score|(log)?likelihood|elbo|throughput"
)


def read_rows(path: Path, *, still_written: bool = False) -> tuple[list[Row], int]:
    """One row per whole epoch, in order, and the number of damaged lines.

    This is how the built-in trainer's files are read, and all that the first release started.

    While the file is `still_written`, half a last line is not damage.
    """
    lines = (read_bytes(path) or b"").decode("utf-8-sig", errors="replace").split("\n")
    records: list[Row] = []
    damaged = 0
    for number, line in enumerate(lines, 1):
        found, whole = records_in(line)
        records += found
        damaged += not whole and not (still_written and number == len(lines))
    return _by_epoch(records), damaged


def records_in(line: str) -> tuple[list[Row], bool]:
    """With whether the line was whole."""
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


def _by_epoch(records: Iterable[Row]) -> list[Row]:
    """Records of one epoch are joined. A program that gives no epochs gets one per record."""
    rows: dict[int, Row] = {}
    epoch, counted_by_program = 0, False
    for record in records:
        given = number_in(record, "epoch")
        if given is not None and math.isfinite(given):
            epoch, counted_by_program = math.ceil(given), True
        elif not counted_by_program:
            epoch += 1
        rows[epoch] = rows.get(epoch, {}) | record | {"epoch": epoch}
    return [rows[epoch] for epoch in sorted(rows)]


def continue_rows(earlier: list[Row], later: list[Row]) -> list[Row]:
    """An attempt that goes back to an epoch replaces that epoch and all after it."""
    if not later:
        return earlier
    return [row for row in earlier if row["epoch"] < later[0]["epoch"]] + later


def add_evaluations(rows: list[Row], evaluations: list[Row]) -> list[Row]:
    return _by_epoch(rows + evaluations) if evaluations else rows


def flattened(record: Row) -> Row:
    """Nested keys are joined with a slash."""
    if not any(isinstance(value, dict) for value in record.values()):
        return record
    flat: Row = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}/{name}": inner for name, inner in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def number_in(row: Row, key: str) -> float | None:
    value = row.get(key)
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        value = value.replace(",", "")
    if isinstance(value, str) and (printed := _PRINTED_NUMBER.fullmatch(value)):
        value = printed[1]
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def last_numbers(rows: Iterable[Row], keys: Sequence[str]) -> dict[str, float]:
    """The last finite value of each."""
    found = ((key, number_in(row, key)) for row in rows for key in keys)
    return {key: value for key, value in found if value is not None and math.isfinite(value)}


def as_numbers(texts: dict[str, str]) -> Row:
    """What is no number stays text, so that a message can show it."""
    numbers = {key: number_in(texts, key) for key in texts}
    return {key: texts[key] if number is None else plain(number) for key, number in numbers.items()}


def plain(number: float) -> float:
    """A whole number without its point."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else number


def curve_of(rows: Iterable[Row], metric: str) -> Curve:
    values = ((row["epoch"], number_in(row, metric)) for row in rows)
    return [(epoch, value) for epoch, value in values if value is not None and math.isfinite(value)]


def divergence(rows: Iterable[Row], metric: str) -> str | None:
    for row in rows:
        for key, value in watched_values(row, metric):
            if not math.isfinite(value):
                return f"{key} is {value} at epoch {row['epoch']}"
    return None


def watched_values(record: Row, metric: str | None) -> Iterator[tuple[str, float]]:
    """The metric and the losses, which must stay finite.

    Others, such as a gradient norm, may overflow, and a best loss so far begins at infinity.
    """
    for key in record:
        if (key == metric or _is_loss(key)) and (value := number_in(record, key)) is not None:
            yield key, value


@cache
def _is_loss(key: str) -> bool:
    return key.endswith("loss") and not _SO_FAR.search(key)


@dataclass(frozen=True, slots=True)
class Summary:
    """What listings need, so that they read one small file per trial."""

    metric: str
    epochs: int | float
    curve_epochs: list[int | float]
    curve_values: list[float]
    keys: list[str]
    damaged: int


def summarise(rows: list[Row], metric: str, damaged: int) -> Summary:
    curve = curve_of(rows, metric)
    return Summary(
        metric=metric,
        epochs=rows[-1]["epoch"] if rows else 0,
        curve_epochs=[epoch for epoch, _ in curve],
        curve_values=[value for _, value in curve],
        keys=sorted({key for row in rows for key in row} - {"epoch"}),
        damaged=damaged,
    )


def goal_by_name(metric: str) -> str | None:
    """`min` or `max`, where the words of a metric's name tell. `neg_` turns it round."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", metric).lower()
    words = " ".join(re.findall(r"f1|r2|[a-z]+", spaced))
    words = re.split(r" (?:per|at) ", words.replace("cross entropy", "crossentropy"))[0]
    is_negated = metric.startswith("-") or re.search(r"(?<!false )\b(neg|negative|minus) ", words)
    telling = [
        word
        for word in words.split()
        if _LOWER_IS_BETTER.fullmatch(word) or _HIGHER_IS_BETTER.fullmatch(word)
    ]
    if not telling:
        return None
    return "min" if _is_lower_better(telling) != bool(is_negated) else "max"


def _is_lower_better(words: list[str]) -> bool:
    """The last word says what it is, as in `mae_top1`, except in `loss_iou`, `error_top1`, `brier_score`."""
    if re.search(r"\bloss|err\w* top", " ".join(words)):
        return True
    return any(map(_LOWER_IS_BETTER.fullmatch, words if words[-1] == "score" else words[-1:]))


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
