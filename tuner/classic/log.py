"""The classic log.txt: a header, then a row per epoch, with a tab after every field."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

COLUMNS = {
    "Learning Rate": "lr",
    "Train Loss": "train_loss",
    "Valid Loss": "val_loss",
    "Train Acc.": "train_top1",
    "Valid Acc.": "val_top1",
}


def format_log(rows: Iterable[Mapping[str, Any]]) -> str:
    lines = [list(COLUMNS), *([_field(row.get(key)) for key in COLUMNS.values()] for row in rows)]
    return "".join("\t".join(line) + "\t\n" for line in lines)


def _field(value: Any) -> str:
    return f"{value if isinstance(value, int | float) else math.nan:.6f}"
