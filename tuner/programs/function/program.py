"""A function, which an entry names as `"function": "module:name"`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError
from tuner.programs.function.naming import PICKLE
from tuner.programs.own import OwnProgram, with_program_section
from tuner.programs.program import Runtime
from tuner.space.entries.dimensions import read_dimensions
from tuner.space.entries.entry import PROGRAM, Entry
from tuner.space.entries.load import build_sweep
from tuner.space.entries.overrides import Override, apply_overrides
from tuner.space.entries.values import Reader
from tuner.space.schema.rules import shown
from tuner.space.sweep import Params, Sweep

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*(@[0-9a-f]{8})?")


class Function(OwnProgram):
    entry_scripts = {
        "call": "from tuner.client._call import main\n\nif __name__ == '__main__':\n    main()\n"
    }

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self.reference = sweep.function or ""

    @classmethod
    def read(cls, entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
        apply_overrides(entry, overrides, cls.keys, notes)
        given = entry.values.pop("function")
        if not isinstance(given.value, str) or not _REFERENCE.fullmatch(given.value):
            fix = 'for fit() in src/train.py, write "src.train:fit"'
            raise given.location.error(f"expected MODULE:NAME, got {shown(given.value)}; {fix}")
        for key in entry.sections[PROGRAM].keys() & {"args", "config", "resume"}:
            location = entry.sections[PROGRAM][key].location
            raise location.error("is for a command; a function gets its values as keyword arguments")
        reader = Reader(cls.keys, notes)
        dimensions = read_dimensions(entry, reader)
        sweep = with_program_section(
            build_sweep(entry, dimensions, reader), entry, dimensions.in_every_trial()
        )
        if not entry.sections["search"].keys() & {"metric", "goal"}:
            notes.append(
                f"{entry.location}: no metric is given, so the function's number is called "
                f'{sweep.search.metric} and maximised; for a loss, add "search": {{"metric": "loss"}}'
            )
        return replace(sweep, function=given.value)

    @property
    def _is_pickled(self) -> bool:
        return "@" in self.reference

    def as_entry(self) -> dict[str, Any]:
        return {"function": self.reference} | super().as_entry()

    def what_runs(self) -> Any:
        return self.reference

    @property
    def needs_data(self) -> bool:
        return False

    def check_project(self, project: Path, sources: Callable[[], str]) -> list[str]:
        """Check the function's module without importing it, since its libraries may be in the image only."""
        module, _, name = self.reference.partition(":")
        place = project.joinpath(*module.split("."))
        files = [file for file in (place.with_suffix(".py"), place / "__init__.py") if file.is_file()]
        if self._is_pickled:
            return []
        if not files:
            return [
                f"{self.sweep.name}: {module} is not in {project}, so it must be installed where trials run."
            ]
        name = name.partition(".")[0]
        if not re.search(rf"\b{name}\b|import \*", files[0].read_text(errors="replace")):
            raise UserError(f"{self.sweep.name}: {files[0]} has no {name}; correct `function`")
        return []

    def arguments(self, params: Params, runtime: Runtime) -> list[str]:
        pickled = [str(runtime.code.folder / PICKLE)] if self._is_pickled else []
        return [
            runtime.python,
            str(runtime.code.entry("call")),
            self.reference,
            self.sweep.search.metric,
            *pickled,
        ]
