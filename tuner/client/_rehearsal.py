"""Watches a program during `tune try`: the files that it opens, and the settings that it holds.

It also keeps Python from changing or deleting files outside the trial. `_site.py` loads it into the trial.
"""
# ruff: noqa: PTH100, PTH110, PTH119, PTH120, PTH204

from __future__ import annotations

import atexit
import os
import re
import sys
import time
from contextlib import suppress
from functools import wraps
from typing import Any

MOST_PATHS = 2000
_WRITING = os.O_WRONLY | os.O_RDWR
_OF_TOOLS = re.compile(
    r"^/(dev|proc|sys)/|\.lock$|/lib/python\d"
    r"|/(__pycache__|site-packages|torch(inductor|elastic)_[^/]*|\.(cache|config|local|triton|nv|keras|conda))/"
)
_LOG = re.compile(r"tfevents|log[^/]*\.txt$|\.(log|csv|tsv|jsonl|out|wandb|pyc)(\.\d+)?$")
_CHANGES = {"os.remove": (0,), "shutil.rmtree": (0,), "os.rename": (0, 1), "os.truncate": (0,)}


class Pacer:
    """Slows a quick program down, so that it can be killed between two epochs.

    It may print and then save, or save and then print. The delay goes into the longer of the two gaps, which
    is the one with the training in it.
    """

    def __init__(self, seconds: float, parsers: Any) -> None:
        self._seconds, self._parsers = seconds, parsers
        self._in_save: set[str] = set()  # the names written since the last number, less their digits
        self._last = time.monotonic()  # when it last printed a number or saved
        self._gap = 0.0  # at the last change from the one to the other

    def note_save(self, path: str) -> None:
        if self._seconds and not _LOG.search(path):
            name = re.sub(r"\d+", "", path)
            if not self._in_save or name in self._in_save:
                self._parsers.record(saves=True)
                self._delay(is_certain=bool(self._in_save))
            self._in_save.add(name)
            self._last = time.monotonic()

    def note_text(self, text: str) -> None:
        if self._seconds and re.search(r"\d\.\d", text):
            if self._in_save:
                self._delay()
            self._last = time.monotonic()

    def _delay(self, *, is_certain: bool = False) -> None:
        before, self._gap = self._gap, time.monotonic() - self._last
        self._in_save.clear()
        time.sleep(self._seconds if is_certain or self._gap > before else 0)


class Watcher:
    def __init__(self, parsers: Any) -> None:
        self._parsers = parsers
        self._own = os.path.realpath(os.path.dirname(os.environ["TUNE_OUTPUT_DIR"])) + "/"
        self._cache = os.path.realpath(os.environ["TUNE_CACHE_DIR"]) + "/"
        self.pacer = Pacer(float(os.environ["TUNE_REHEARSAL"]), parsers)
        self._began = float(os.environ["TUNE_REHEARSAL_BEGAN"])
        self._read: set[str] = set()
        self._written: dict[str, int] = {}  # outside the trial, and how often
        self._prints = 0

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING:
            self.note_write(arguments[0], only_adds=bool(arguments[2] & (os.O_APPEND | os.O_EXCL)))
        elif event in ("open", "os.listdir", "os.scandir") and len(self._read) < MOST_PATHS:
            path = _absolute(arguments[0])
            if path.startswith(self._own) and path not in self._read and not _OF_TOOLS.search(path):
                self._read.add(path)
                self._parsers.record(read=path)
        elif event in _CHANGES and not any(isinstance(each, int) and each > 2 for each in arguments[1:]):
            for index in _CHANGES[event]:
                path = _absolute(arguments[index])  # a link itself is changed, and not its target
                real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))  # noqa: PTH118
                if path and not real.startswith(self._own):
                    self.note_write(real)
                elif index:  # a save that is moved into place
                    self.pacer.note_save(real)

    def note_write(self, name: Any, *, only_adds: bool = False) -> None:
        path = _absolute(name) and os.path.realpath(_absolute(name))
        if not path or path.startswith(self._cache) or os.path.basename(path) == "received.jsonl":
            return
        if path.startswith(self._own):
            self.pacer.note_save(path)
            return
        exists = os.path.exists(path)
        if _OF_TOOLS.search(path):
            return
        if not only_adds and exists and path not in self._written and os.path.getmtime(path) < self._began:
            self._parsers.record(refused=path)
            raise PermissionError(f"tune try keeps the program from changing {path}")
        times = self._written.get(path, 0)
        if times < 2 and len(self._written) < MOST_PATHS:
            self._written[path] = times + 1
            self._parsers.record(wrote={"path": path, "only_adds": only_adds, "is_new": not exists})

    def note_output(self, frame: Any) -> None:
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
                kind = type(value).__name__
                is_settings = re.search("(?i)config|cfg|arg|opt|namespace|param|setting", kind)
                if type(value) is dict or (is_settings and hasattr(value, "__dict__")):
                    values += list((value if type(value) is dict else vars(value)).items())[:200]
            plain = [(name, value) for name, value in values if isinstance(name, str) and _is_plain(value)]
            self._parsers.record(variables=plain[:500], **_memory())


def _memory() -> dict[str, int]:
    """The most that this process has used, in bytes."""
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cuda = sys.modules.get("torch.cuda")
    is_used = cuda and hasattr(cuda, "max_memory_reserved") and cuda.is_initialized()
    return {"memory": peak, "gpu_memory": cuda.max_memory_reserved() if cuda and is_used else 0}


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return len(value) < 20 and all(type(item) in (int, float, str) for item in value)
    return value is None or type(value) in (bool, int, float) or (type(value) is str and len(value) < 300)


def _absolute(name: Any) -> str:
    return os.path.abspath(os.fsdecode(name)) if isinstance(name, (str, bytes, os.PathLike)) else ""


def install(parsers: Any) -> None:
    watcher = Watcher(parsers)

    def watch_stream(stream: Any) -> None:
        write = stream.write

        def watched_write(text: str) -> int:
            watcher.pacer.note_text(str(text))
            if "\n" in str(text):
                watcher.note_output(sys._getframe().f_back)  # None for an uncaught exception
            return write(text)

        stream.write = watched_write

    def watch_torch(module: Any) -> None:
        save = module.save

        @wraps(save)
        def watched_save(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
            watcher.note_write(f)  # it opens its file in C++, where no audit hook sees it
            return save(obj, f, *arguments, **keywords)

        module.save = watched_save

    for stream in filter(None, (sys.stdout, sys.stderr)):
        watch_stream(stream)
    parsers.PATCHES["torch.serialization"] = watch_torch
    atexit.register(watcher.note_settings)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(watcher.audit)
