"""Turns absolute paths into the user's project into paths into a trial's copy of it."""

import os
import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from tuner.workspace.manifest import CODE_ENDINGS, Manifest, Why

_SHELL_ENDINGS = (".sh", ".bash", ".sbatch", ".slurm")
_SOURCE_ENDINGS = (*CODE_ENDINGS, ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")
_SHELL_START = re.compile(rb"#![^\n]*\b(ba|da|k|z)?sh\b")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ASSIGNMENT = re.compile(r"(?:^|[\s;])(\w+)=([^\s;]*)")
_real = lru_cache(4096)(os.path.realpath)  # the same search paths come up for every attempt


class Redirect:
    """Turns paths into the project into the trial's copy. A shared or unfrozen path keeps its meaning."""

    def __init__(self, manifest: Manifest, copy: Path, variables: Mapping[str, str]) -> None:
        self._root, self._copy = PurePath(manifest.root), copy
        outputs = (name for name, why in manifest.omitted.items() if why == Why.OUTPUT)
        self._own = {".", *manifest.copied, *manifest.folders, *manifest.aliases, *outputs}
        self._variables = {name: value for name, value in variables.items() if not name.endswith("PWD")}
        # A path begins with the project's own, which may hold spaces, with ~ or a variable, or with a slash.
        start = rf'{re.escape(manifest.root)}|~|"\$\{{?\w+\}}?"|\$\w+|\$\{{\w+\}}|(?=/)'
        self._path = re.compile(
            rf"""(?<![\w./}}$)\0])(?:{start})(?![\w.-])(?:/[^\s"'`:;,&|<>(){{}}\[\]$*?\\]*)?"""
        )

    def path(self, path: str) -> str | None:
        """The trial's own counterpart of an absolute path; None if it has none."""
        spelled = PurePath(os.path.normpath(path))
        if not spelled.is_relative_to(self._root):
            spelled = PurePath(_real(path))
        if not spelled.is_relative_to(self._root):
            return None
        name = spelled.relative_to(self._root)
        known = (
            up for up in [name, *name.parents] if str(up) in self._own or os.path.lexists(self._root / up)
        )
        return str(self._copy / name) + "/" * path.endswith("/") if str(next(known)) in self._own else None

    def text(self, text: str) -> str:
        """An argument or a variable's value, with each path in it redirected."""
        return self._line(text, self._variables, is_shell=False)

    def value(self, value: Any) -> Any:
        """A hyperparameter's value, or an object of them, with each path in it redirected."""
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def script(self, name: str, content: bytes) -> bytes:
        """A file's content, which is changed only if it is a shell script, code or a config file."""
        if name.endswith(_SHELL_ENDINGS) or _SHELL_START.match(content):
            return os.fsencode(self.shell(os.fsdecode(content)))
        if name.endswith(_SOURCE_ENDINGS) and os.fsencode(f"/{self._root.name}") in content:
            return os.fsencode(self.source(os.fsdecode(content)))
        return content

    def source(self, text: str) -> str:
        """Code or a config file. Only lines that spell the project's name are looked at, to save time."""
        lines = text.splitlines(keepends=True)
        return "".join(self.text(line) if f"/{self._root.name}" in line else line for line in lines)

    def shell(self, text: str) -> str:
        """Lines for a shell. It follows plain assignments, as in `TOP=/home/me; cd $TOP/project`."""
        variables, commands = dict(self._variables), []
        for command in re.split(r"(?<=\n)", text):
            for name, value in _ASSIGNMENT.findall(command):
                variables[name] = _expanded(value, variables)
            commands.append(self._line(command, variables, is_shell=True))
        return "".join(commands)

    def _line(self, line: str, variables: Mapping[str, str], *, is_shell: bool) -> str:
        def replacement(match: re.Match[str]) -> str:
            path = _expanded(match[0], variables)
            moved = self.path(path) if path.startswith("/") and ":" not in path else None
            if moved is None:
                return match[0]
            is_quoted = any(line.count(quote, 0, match.start()) % 2 for quote in "\"'")
            return shlex.quote(moved) if is_shell and not is_quoted else moved

        return self._path.sub(replacement, line)


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    word = re.sub(r"^~(?=/|$)", "$HOME", word.replace('"', ""))
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], "?"), word)
