"""What every command prints the same way."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON array of objects and nothing else.")]


def print_json(rows: Iterable[Mapping[str, Any]]) -> None:
    rows = list(rows)
    try:
        print(json.dumps(rows, allow_nan=False))
    except ValueError:
        print(json.dumps(_without_nan(rows)))


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def note(text: str) -> None:
    """A remark that is not the command's result, so it stays out of pipes."""
    print(text, file=sys.stderr)
