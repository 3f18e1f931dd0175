"""An entry in the making. The rehearsal fills it in, and `body` gives it as it is to be written."""

import copy
import glob
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.programs.command.received import Spelling
from tuner.programs.command.styles import STYLES
from tuner.programs.kinds import sweep_of
from tuner.rehearsal.drafting.settings import Setting
from tuner.rehearsal.drafting.start import Start
from tuner.space.entries.entry import PROGRAM, SECTIONS, gather
from tuner.space.entries.overrides import Override
from tuner.space.sweep import Sweep
from tuner.space.text.document import Location, read_with_location

TRIALS = 20
_ORDER = ("setup", "args", "flags", "config", "metrics", "progress", "checkpoint", "resume")


def is_for_section(override: Override) -> bool:
    return override.key.partition(".")[0] in (*SECTIONS, PROGRAM, "binds")


@dataclass
class Draft:
    name: str
    start: Start
    file: Path  # of entries, whose MASTER lies under it
    overrides: Sequence[Override]  # for its sections; they lie over all that is drafted
    keys: dict[str, tuple[Setting, Any]] = field(default_factory=dict)  # each with what the entry gives it
    program: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    seed: Spelling | None = None  # where it is no key; empty if the program takes none

    def add(self, part: str, names: Sequence[str]) -> bool:
        """Add paths to `share` or `omit`. Whether any was new."""
        new = [name for name in dict.fromkeys(names) if name not in self.program.get(part, [])]
        other = "omit" if part == "share" else "share"
        self.program[part] = [*self.program.get(part, []), *new]
        self.program[other] = [name for name in self.program.get(other, []) if name not in new]
        return bool(new)

    def for_any_value(self, pattern: str) -> str:
        """A glob from one run, less the words in it that are that run's values of searched keys."""
        searched = (each for each, written in self.keys.values() if isinstance(written, list) and written[1:])
        for value in (
            each.value for each in searched if isinstance(each.value, str | bool) and each.value != ""
        ):
            pattern = re.sub(
                rf"\*?(?<![A-Za-z{{]){re.escape(glob.escape(str(value)))}(?![A-Za-z])\*?", "*", pattern
            )
        return pattern

    def body(self) -> dict[str, Any]:
        command, flags = self._command_and_flags()
        configs = [setting.config for setting, _ in self.keys.values() if setting.config]
        program = {"setup": self.start.setup, "flags": flags, "config": configs and configs[0]} | self.program
        ordered = sorted(program, key=lambda key: _ORDER.index(key) if key in _ORDER else len(_ORDER))
        resources = {key: value for key, value in self.start.resources.items() if value != "per_gpu"}
        body: dict[str, Any] = {"command": command} | {
            key: written for key, (_, written) in self.keys.items()
        }
        body |= {
            PROGRAM: {key: program[key] for key in ordered if program[key] not in ([], {}, None, "none")},
            "search": self.search,
            "resources": resources,
            "env": self.start.env,
        }
        body = copy.deepcopy(body)
        for dotted, value in self.overrides:
            *path, last = dotted.split(".", 1 if dotted.startswith("env.") else 2)
            place = body
            for part in path:
                place = place.setdefault(part, {})
            place[last] = place.get(last, {}) | value if not path and isinstance(value, dict) else value
        return {key: value for key, value in body.items() if value != {}}

    def sweep(self) -> Sweep:
        document, location = read_with_location(self.file) if self.file.exists() else ({}, Location(""))
        lines = {keys: line for keys, line in location.lines.items() if keys and keys[0] != self.name}
        entry = gather(document | {self.name: self.body()}, Location("the drafted entry", lines), self.name)
        return sweep_of(entry, [], [])[0]

    def _command_and_flags(self) -> tuple[list[str], dict[str, Spelling]]:
        """A value stays in its place as `{key}` where that spells it rightly. Otherwise it is appended."""
        words: list[str | None] = list(self.start.command)
        style, flags = STYLES[self.program.get("args", "none")], {}
        for key, (setting, written) in self.keys.items():
            values = [setting.value] * (setting.value is not None) + _examples(written)
            is_plain = all(type(each) in (int, str) or (type(each) is float and each % 1) for each in values)
            if setting.prefix is not None and (
                is_plain or not setting.spelling or " " in setting.spelling and "-" not in setting.spelling
            ):
                words[setting.words[-1]] = f"{setting.prefix}{{{key}}}"
                continue
            for index in setting.words:
                words[index] = None
            spelled = (style.spelled(key, each, setting.spelling) for each in values)
            is_usual = style is not STYLES["none"] and all(
                each == style.appended(key, value) for each, value in zip(spelled, values, strict=True)
            )
            is_in_own_syntax = self.program.get("args") in ("hydra", "lightning") and _is_named(setting, key)
            if not (setting.config or is_usual or is_in_own_syntax):
                flags[key] = setting.spelling
        usual = style.appended("seed", 1)
        if self.seed is not None and "seed" not in self.keys and style.spelled("seed", 1, self.seed) != usual:
            flags["seed"] = self.seed
        return [word for word in words if word is not None], flags


def _is_named(setting: Setting, key: str) -> bool:
    return re.search(rf'"(--)?{re.escape(key)}=', json.dumps(setting.spelling)) is not None


def _examples(written: Any) -> list[Any]:
    if isinstance(written, dict):
        return [1 if "step" in written else 0.5]
    return written if isinstance(written, list) else [written]
