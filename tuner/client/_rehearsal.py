"""Watches a program during `tune try`: the files that it opens, and the settings that it holds.

It also keeps Python from changing or deleting files outside the trial. `_site.py` loads it into the trial.
"""
# ruff: noqa: PTH100, PTH110, PTH119, PTH120, PTH204

from __future__ import annotations

import atexit
import builtins
import os
import re
import sys
import time
from contextlib import suppress
from functools import wraps
from typing import Any

MOST_PATHS = 2000
_WRITING = os.O_WRONLY | os.O_RDWR
_NO_ONES = re.compile(r"^/(dev|proc|sys)/|/(__pycache__|site-packages|\.[^/]+)/|/lib/python\d|\.lock$")
_CHANGES = {"os.remove": (0,), "shutil.rmtree": (0,), "os.rename": (0, 1), "os.truncate": (0,)}


class Watcher:
    def __init__(self, parsers: Any) -> None:
        self._parsers = parsers
        self._own = os.path.realpath(os.path.dirname(os.environ["TUNE_OUTPUT_DIR"])) + "/"
        self._cache = os.path.realpath(os.environ["TUNE_CACHE_DIR"]) + "/"
        self._pace = float(os.environ["TUNE_REHEARSAL"])  # seconds of delay around each save
        self._began = float(os.environ["TUNE_REHEARSAL_BEGAN"])
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._prints, self._has_just_written = 0, False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING:
            self.note_write(arguments[0], is_harmless=bool(arguments[2] & (os.O_APPEND | os.O_EXCL)))
        elif event in ("open", "os.listdir", "os.scandir") and len(self._read) < MOST_PATHS:
            path = _absolute(arguments[0])
            is_own = path.startswith(self._own) and not _NO_ONES.search(path[len(self._own) :])
            if is_own and path not in self._read:
                self._read.add(path)
                self._parsers.record(read=path)
        elif event in _CHANGES and not any(isinstance(each, int) and each > 2 for each in arguments[1:]):
            for index in _CHANGES[event]:
                self.note_write(arguments[index])

    def note_write(self, name: Any, *, is_harmless: bool = False) -> None:
        path = _absolute(name) and os.path.realpath(_absolute(name))
        if not path or path.startswith(self._cache) or os.path.basename(path) == "received.jsonl":
            return
        if path.startswith(self._own):
            self._has_just_written = True
            time.sleep(self._pace * ("__pycache__" not in path))
        elif _NO_ONES.search(path):
            return
        elif not is_harmless and os.path.exists(path) and self._is_the_users(path):
            self._parsers.record(refused=path)
            raise PermissionError(f"tune try keeps the program from changing {path}")
        if path not in self._written and len(self._written) < MOST_PATHS:
            self._written.add(path)
            self._parsers.record(wrote=path, is_harmless=is_harmless)

    def _is_the_users(self, path: str) -> bool:
        return path not in self._written and os.path.getmtime(path) < self._began

    def before_print(self, frame: Any) -> None:
        if self._has_just_written:
            self._has_just_written = False
            time.sleep(self._pace)
        self._prints += 1
        if self._prints < 8 or self._prints & (self._prints - 1) == 0:  # ever more seldom
            self.note_settings(frame)

    def note_settings(self, frame: Any = None) -> None:
        """The plain values in the script's variables, which show what a parser of its own has read."""
        with suppress(Exception):
            scopes = [vars(sys.modules["__main__"])]
            while frame:
                scopes += [frame.f_locals] if frame.f_globals is scopes[0] else []
                frame = frame.f_back
            values = [each for scope in scopes for each in scope.items() if not each[0].startswith("_")]
            for _, value in list(values):
                is_settings = re.search(
                    "(?i)config|cfg|arg|opt|namespace|param|setting", type(value).__name__
                )
                if type(value) is dict or (is_settings and hasattr(value, "__dict__")):
                    values += list((value if type(value) is dict else vars(value)).items())[:200]
            plain = [(name, value) for name, value in values if isinstance(name, str) and _is_plain(value)]
            self._parsers.record(variables=plain[:500], **_memory())


def _memory() -> dict[str, int]:
    """The most that this process has used, in bytes."""
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cuda = sys.modules.get("torch.cuda")
    return {"memory": peak, "gpu_memory": cuda.max_memory_reserved() if cuda and cuda.is_initialized() else 0}


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return len(value) < 20 and all(type(item) in (int, float, str) for item in value)
    return value is None or type(value) in (bool, int, float) or (type(value) is str and len(value) < 300)


def _absolute(name: Any) -> str:
    return os.path.abspath(os.fsdecode(name)) if isinstance(name, (str, bytes, os.PathLike)) else ""


def install(parsers: Any) -> None:
    watcher, original = Watcher(parsers), builtins.print

    @wraps(original)
    def watched_print(*words: Any, **keywords: Any) -> None:
        watcher.before_print(sys._getframe(1))
        original(*words, **keywords)

    def watch_torch(module: Any) -> None:
        save = module.save

        @wraps(save)
        def watched_save(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
            watcher.note_write(f)  # it opens its file in C++, where no audit hook sees it
            return save(obj, f, *arguments, **keywords)

        module.save = watched_save

    builtins.print = watched_print
    parsers.PATCHES["torch.serialization"] = watch_torch
    atexit.register(watcher.note_settings)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(watcher.audit)
