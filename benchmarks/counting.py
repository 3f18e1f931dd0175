"""Counts this process's calls that name a path: those are what a metadata server has to answer."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

_NAMES = (
    *("stat", "lstat", "listdir", "scandir", "mkdir", "rmdir", "rename", "replace", "unlink"),
    *("open", "link", "symlink", "readlink", "utime", "chmod", "access"),
)


@contextmanager
def calls_under(root: Path) -> Iterator[Counter[str]]:
    calls: Counter[str] = Counter()

    def counted(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            calls[name] += any(
                isinstance(each, str | Path) and str(root) in str(each) for each in arguments[:2]
            )
            return operation(*arguments, **options)

        return wrapper

    with ExitStack() as stack:
        for name in _NAMES:
            stack.enter_context(patch.object(os, name, counted(name, getattr(os, name))))
        opening = counted("open", io.open)
        stack.enter_context(patch("io.open", opening))
        stack.enter_context(patch("builtins.open", opening))
        yield calls
