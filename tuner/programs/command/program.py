"""A user's own program, which an entry names by its `command`."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import write_text
from tuner.programs.command.config import Config, KeyPath, read_config
from tuner.programs.command.placeholders import keys_in, read_command
from tuner.programs.command.remarks import remarks
from tuner.programs.command.styles import STYLES
from tuner.programs.own import FOLDERS, OwnProgram, with_program_section
from tuner.programs.program import Runtime
from tuner.space import grid
from tuner.space.entries.dimensions import read_dimensions
from tuner.space.entries.entry import PROGRAM, Entry
from tuner.space.entries.load import build_sweep
from tuner.space.entries.overrides import Override, apply_overrides
from tuner.space.entries.values import Reader
from tuner.space.sweep import Params, Sweep
from tuner.workspace.trial_files import DATA_MARK

_READS_ITS_VALUES = re.compile(r"TUNE_PARAMS|\btuner\b.*\bclient\b")


class Command(OwnProgram):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self.command = sweep.command or []
        self._style = STYLES[self.spec.args]

    @classmethod
    def read(cls, entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
        apply_overrides(entry, overrides, cls.keys, notes)
        reader = Reader(cls.keys, notes)
        dimensions = read_dimensions(entry, reader)
        keys = dimensions.in_every_trial()
        sweep = with_program_section(build_sweep(entry, dimensions, reader), entry, keys)
        given = entry.values["command"]
        places = ["data", *FOLDERS, *(["config"] if sweep.program.config else [])]
        sweep = replace(sweep, command=read_command(given.value, given.location, [*keys, *places]))
        program = cls(sweep)
        if sweep.program.args != "none":
            with entry.sections[PROGRAM]["args"].location.blamed():
                for key, value in program._sample_values():
                    program._appended({key: value}, ())
        notes += [f"{given.location}: {remark}" for remark in remarks(sweep)]
        if sweep.search.confirm and not program.uses_seed:
            advice = "pass {seed} here, unless the program reads TUNE_PARAMS"
            notes.append(f"{given.location}: confirming changes `seed`; {advice}")
        return sweep

    @cached_property
    def _mentioned(self) -> set[str]:
        return {key for argument in self.command for key in keys_in(argument)}

    def _sample_values(self) -> Iterator[tuple[str, Any]]:
        """Every listed value, and one of each range."""
        sweep = self.sweep
        yield from ((key, span.low) for key, span in grid.all_ranges(sweep) if key not in sweep.nested)
        yield from ((key, value) for key in grid.all_keys(sweep) for value in grid.values_of(sweep, key))

    def as_entry(self) -> dict[str, Any]:
        return {"command": self.command} | super().as_entry()

    def what_runs(self) -> Any:
        return self.command, self.spec.args, self.spec.config

    @property
    def executable(self) -> str:
        return self.command[0]

    @property
    def needs_data(self) -> bool:
        has_own_key = "data" in grid.all_keys(self.sweep)
        return "data" in self._mentioned and not has_own_key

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

    def check_project(self, project: Path, sources: Callable[[], str]) -> list[str]:
        in_config = self._check_config(project) if self.spec.config else ()
        seen, nested = {*self._mentioned, *in_config}, self.sweep.nested
        unseen = [key for key in grid.varying(self.sweep) if seen.isdisjoint([key, *nested.get(key, [])[:1]])]
        if self.spec.args != "none" or not unseen or _READS_ITS_VALUES.search(sources()):
            return []
        return [
            f"{self.sweep.name}: {key} is searched, but nothing passes it to the program, so its values "
            f"would all train alike; add {{{key}}} to the command, or use program.args."
            for key in unseen
        ]

    def _check_config(self, project: Path) -> Collection[str]:
        """Returns the file's keys."""
        name = self.spec.config or ""
        if os.path.normpath(name).startswith(("/", "../")):
            raise UserError(f"program.config: {name} must be a relative path within {project}; copy it there")
        config = read_config(project / name)
        paths = self._paths_in(config)
        for key, value in self._sample_values():
            if key in paths:
                config.put(paths[key], value)
                config.text()
                config = read_config(project / name)
            elif self.spec.args == "none" and key not in (*self._mentioned, "epoch"):
                endings = [path for path in paths if path.endswith(f".{key}")]
                fix = f"; did you mean {endings[0]}?" if endings else did_you_mean(key, paths)
                raise UserError(
                    f"{project / name}: has no key {key}{fix or '; add it there, or to the command'}"
                )
        if (
            self.sweep.search.confirm
            and self.spec.args == "none"
            and "seed" not in (*paths, *self._mentioned)
        ):
            raise UserError(
                f"{name}: has no one key called seed, which confirming changes; add it, or pass {{seed}}"
            )
        return paths

    def _paths_in(self, config: Config) -> dict[str, KeyPath]:
        """Where nothing else passes `seed`, it stands for the file's only one, such as `train.seed`."""
        paths = config.paths()
        seeds = [path for path in paths.values() if path[-1] == "seed"]
        is_passed = self.spec.args != "none" or "seed" in self._mentioned
        return paths | {"seed": seeds[0]} if len(seeds) == 1 and not is_passed else paths

    def prepare(self, params: Params, runtime: Runtime) -> None:
        if self.spec.config:
            config = read_config(runtime.code.project / self.spec.config)
            values = self.values(params, runtime)
            for key in sorted(values, key=lambda key: (key == "seed", key)):
                if path := self._paths_in(config).get(key):
                    config.put(path, values[key])
            own = runtime.files.work / self.spec.config
            if not own.parent.resolve().is_relative_to(runtime.files.work.resolve()):
                raise PermissionError(
                    f"{own.parent} is not the trial's own, so program.config cannot go there"
                )
            mode = (runtime.code.project / self.spec.config).stat().st_mode & 0o777
            write_text(own, runtime.redirected(config.text()), durable=False, mode=mode)

    def arguments(self, params: Params, runtime: Runtime) -> list[str]:
        files, config, whole = runtime.files, self.spec.config, self.values(params, runtime)
        places = {"data": DATA_MARK, "checkpoint": runtime.checkpoint, **files.placeholders}
        places |= {"config": files.work / config} if config else {}
        values = {name: str(place) for name, place in places.items() if place} | params | whole
        in_config = read_config(runtime.code.project / config).paths() if config else ()
        # In `resume`, {checkpoint} can only mean ours.
        resuming = values | {"checkpoint": str(runtime.checkpoint)}
        return [
            *(self._style.fill(argument, values) for argument in self.command),
            *self._appended(whole, in_config),
            *(self._style.fill(argument, resuming) for argument in self.spec.resume if runtime.checkpoint),
        ]

    def _appended(self, params: Params, in_config: Collection[str]) -> list[str]:
        keys = [key for key in params if key not in self._mentioned and key not in in_config]
        return [word for key in keys for word in self._style.appended(key, params[key])]

    @property
    def uses_seed(self) -> bool:
        return "seed" in self._mentioned or self.spec.args != "none" or self.spec.config is not None
