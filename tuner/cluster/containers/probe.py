"""Runs inside an image, as text, and reports in one line of JSON what a trial would find there.

It must start on any Python 3, so that an image that is too old can be told so.
"""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

MARK = "tune-probe "


def call(module: str, function: str, arguments: list) -> dict:
    try:
        return {"answer": getattr(importlib.import_module(module), function)(*arguments)}
    except Exception as error:
        return {"call_error": str(error) or repr(error)}


def first_unreadable(path: Path, depth: int = 0) -> str:
    """A file under `path` that cannot be read, if a few samples find one. Often it is an unbound link."""
    try:
        if not path.is_dir():
            if not path.is_fifo():
                with path.open("rb") as file:
                    file.read(1)
            return ""
        names = sorted(name for name in os.listdir(str(path)) if name[0] != ".")  # noqa: PTH208
    except OSError:
        return str(path)
    chosen = names[: (8, 2, 2, 1)[depth]] if depth < 4 else []
    return next(filter(None, (first_unreadable(path / name, depth + 1) for name in chosen)), "")


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    versions, errors = {"Python": ".".join(map(str, sys.version_info[:3]))}, {}
    for module in asked["modules"]:
        try:
            versions[module] = str(importlib.import_module(module).__version__)
        except Exception as error:
            errors[module] = repr(error)
    unreadable = first_unreadable(Path(asked["data"])) if asked["data"] else ""
    absent = [name for name in asked["packages"] if importlib.util.find_spec(name) is None]
    called = call(*asked["call"]) if asked["call"] else {}
    found = dict(called, versions=versions, errors=errors, unreadable=unreadable, absent=absent)
    print("\n" + MARK + json.dumps(found))
