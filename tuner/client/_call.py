"""Runs a user's function as a trial, in the image's Python: `MODULE:NAME METRIC [PICKLE]`."""

from __future__ import annotations

import importlib
import inspect
import os
import pickle
import sys
import time
from collections.abc import Generator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, Callable  # noqa: UP035 - for Python 3.7

from tuner import client


def main() -> None:
    name, metric, *pickled = sys.argv[1:]
    sys.path.insert(0, os.getcwd())  # noqa: PTH109
    function = _unpickled(Path(pickled[0])) if pickled else _imported(name)
    values = client.params()
    if not accepts(function, "epoch"):
        values.pop("epoch", None)  # it is there for the search
    result = function(**values)
    if inspect.isgenerator(result):
        _follow(result, metric)
    elif result is not None:
        client.report(_as_row(result, metric))


def accepts(function: Callable[..., Any], key: str) -> bool:
    parameters = inspect.signature(function).parameters
    return key in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def _imported(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), importlib.import_module(module))


def _unpickled(file: Path) -> Any:
    version, _, content = file.read_bytes().partition(b"\n")
    here = "{}.{}".format(*sys.version_info)
    fix = "put the function in a .py file of the project and import it from there"
    if version.decode() != here:
        sys.exit(
            f"Image error: the function was saved by Python {version.decode()}, which the image's Python "
            f"{here} cannot load; {fix}, or use an image with Python {version.decode()}"
        )
    sys.path.append(str(file.parent))  # for cloudpickle
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        sys.exit(
            f"Image error: the image's Python cannot load the function ({error}); install that, or {fix}"
        )


def _follow(epochs: Generator[Any, Any, Any], metric: str) -> None:
    """Report each value that the function yields, and leave it when asked to stop.

    It can be left at a yield only if its checkpoint then holds exactly the epochs that were reported.
    """
    saved, resumed, reported = _saved(), 0, None
    for result in epochs:
        before, saved = saved, _saved()
        # When in this epoch each file was written: at its start, that is the epoch before being saved.
        length = time.monotonic_ns() - resumed
        shares: list[float] = (
            [(written - reported) / length for _, _, written in saved - before] if reported else []
        )
        is_asked = bool(shares) and client.should_stop()
        if is_asked and max(shares) < 0.25:
            return epochs.close()
        client.report(_as_row(result, metric))
        if is_asked and min(shares) > 0.5:
            return epochs.close()
        resumed, reported = time.monotonic_ns(), _time_of_last_report()
    return None


def _time_of_last_report() -> int | None:
    """When the last report was written, by the file system's clock, as the checkpoints' times are."""
    file = Path(os.environ["TUNE_METRICS"])
    return file.stat().st_mtime_ns if file.exists() else None


def _saved() -> set[tuple[Path, int, int]]:
    files = (path for path in Path(os.environ["TUNE_CHECKPOINT_DIR"]).rglob("*") if not path.is_dir())
    return {(file, file.lstat().st_size, file.lstat().st_mtime_ns) for file in files}


def _as_row(result: Any, metric: str) -> dict[str, Any]:
    return dict(result) if isinstance(result, Mapping) else {metric: result}
