"""A user's own program, which an entry names by its `command`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.errors import UserError
from tuner.programs.command.placeholders import fill, read_command
from tuner.programs.files import DATA_MARK
from tuner.programs.program import Program, Runtime
from tuner.space import grid
from tuner.space.dimensions import read_dimensions
from tuner.space.document import NOWHERE
from tuner.space.entry import Entry
from tuner.space.keys import Keys
from tuner.space.load import build_sweep
from tuner.space.names import config_string, run_name
from tuner.space.overrides import Override, apply_overrides
from tuner.space.rules import Count
from tuner.space.sweep import Params, Sweep
from tuner.space.validation import validate
from tuner.space.values import Reader

_SHELL_OPERATORS = ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")


class _Epoch:
    """The one key of a user's that the search itself counts with."""

    kind = int
    is_list = False
    choices = ()
    allowed = "a whole number"

    def parse(self, value: Any) -> int:
        return validate(value, Count, NOWHERE)


class Command(Program):
    keys = Keys(declared={"epoch": _Epoch()})
    why_not_extended = (
        'if your program can continue to a larger epoch, say so with "search": {"extend": true}'
    )

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self.command = sweep.command or []

    @classmethod
    def read(cls, entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
        apply_overrides(entry, overrides, cls.keys, notes)
        reader = Reader(cls.keys, notes)
        dimensions = read_dimensions(entry, reader)
        sweep = build_sweep(entry, dimensions, reader)
        given = entry.values["command"]
        sweep = replace(sweep, command=read_command(given.value, given.location, dimensions.in_every_trial()))
        notes += [f"{given.location}: {warning}" for warning in cls(sweep)._warnings()]
        return sweep

    def _warnings(self) -> Iterator[str]:
        for operator in _SHELL_OPERATORS:
            if operator in self.command:
                yield f"no shell runs this, so the program gets {operator} as an ordinary argument"
        if self.sweep.search.confirm and not self.uses_seed:
            yield "confirming changes `seed`; pass {seed} here, unless the program reads TUNE_PARAMS"

    def _mentions(self, key: str) -> bool:
        return any(f"{{{key}}}" in argument for argument in self.command)

    def as_entry(self) -> dict[str, Any]:
        return {"command": self.command}

    def trial_name(self, params: Params) -> tuple[str, str]:
        return run_name(self.sweep.name), config_string(params, self._twins)

    @property
    def executable(self) -> str:
        return self.command[0]

    @property
    def needs_data(self) -> bool:
        has_own_key = grid.values_of(self.sweep, "data") or "data" in self.sweep.ranges
        return self._mentions("data") and not has_own_key

    def check_script(self, project: Path) -> str | None:
        """As in `python -u train.py`."""
        script = next((word for word in self.command[1:] if word not in ("-u", "-O", "-B")), "")
        is_interpreter = re.fullmatch(r"python[\d.]*|torchrun|bash|sh", Path(self.executable).name)
        if not (is_interpreter and re.fullmatch(r"[\w.][\w./ -]*\.(py|sh)", script)):
            return None
        if not os.path.lexists(project / script):
            raise UserError(
                f"{self.sweep.name}: its command starts {script}, which is not in {project}; "
                "correct `command`, or submit from the folder that holds it"
            )
        return script

    def arguments(self, params: Params, runtime: Runtime) -> list[str]:
        command = [runtime.code.in_copy(argument, runtime.project) for argument in self.command]
        return fill(command, {"data": DATA_MARK} | params)

    def data(self, params: Params, runtime: Runtime) -> str | None:
        """A key of its own that is named `data` is its own affair."""
        return None if "data" in params else runtime.data

    @property
    def uses_seed(self) -> bool:
        return self._mentions("seed")

    def can_extend(self, params: Params) -> bool:
        return self.sweep.search.extend
