"""A user's own program, which an entry names by its `command`."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import write_text
from tuner.programs.command.config import Config, KeyPath, read_config
from tuner.programs.command.placeholders import keys_in, read_command
from tuner.programs.command.received import Received, Spelling, why_lost
from tuner.programs.command.remarks import remarks
from tuner.programs.command.shell import script_that_drops, with_variables_marked
from tuner.programs.command.styles import STYLES
from tuner.programs.own import FOLDERS, OwnProgram, with_program_section
from tuner.programs.program import Runtime
from tuner.space import grid
from tuner.space.entries.cases import with_objects_whole
from tuner.space.entries.dimensions import read_dimensions
from tuner.space.entries.entry import PROGRAM, Entry
from tuner.space.entries.load import build_sweep
from tuner.space.entries.overrides import Override, apply_overrides
from tuner.space.entries.values import Reader
from tuner.space.formulas import keys_made_from
from tuner.space.stages import stage_keys
from tuner.space.sweep import Params, Sweep
from tuner.workspace.trial_files import DATA_MARK

# These start a node's ranks by themselves.
LAUNCHER = re.compile(
    r"(\S*/)?(torchrun|deepspeed|accelerate|python\S* (-u )?-m torch\.distributed\.(run|launch)) "
)
_PYTHON = re.compile(r"(.*/)?python[\d.]*")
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
        if LAUNCHER.match(" ".join(program.command)) and "launch" not in entry.sections["resources"]:
            sweep = replace(sweep, resources=replace(sweep.resources, launch="per_node"))
        for key in sweep.program.flags.keys() & program._mentioned:
            location = entry.sections[PROGRAM]["flags"].location[key]
            raise location.error(f"the command has {{{key}}} too; keep one of them")
        if sweep.program.args != "none" or sweep.program.flags:
            with entry.sections[PROGRAM]["flags" if sweep.program.flags else "args"].location.blamed():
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
        if any("cd " in line for line in self.spec.setup):
            return None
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
        appended = self._appended(dict(self._sample_values()), in_config)
        script = script_that_drops(self.command, len(appended), project)
        if script and not _READS_ITS_VALUES.search(sources()):
            raise UserError(
                f"{self.sweep.name}: {script} does not pass on its arguments, so all trials would be alike; "
                f'end its training line with "$@", or let `tune try {script}` draft an entry from it'
            )
        notes = [f"{self.sweep.name}: {why}." for why in self._unpassed(in_config).values()]
        if self.sweep.search.confirm and self.spec.config and not self._is_passed("seed", in_config):
            notes.append(f"{self.spec.config}: has no one key called seed, so repeats run without one.")
        return [] if notes and _READS_ITS_VALUES.search(sources()) else notes

    def _is_passed(self, key: str, in_config: Collection[str]) -> bool:
        names = {key, *self.sweep.nested.get(key, [])[:1]}
        return self.spec.args != "none" or not names.isdisjoint(
            [*self._mentioned, *self.spec.flags, *in_config]
        )

    def _arrives(self, key: str, in_config: Collection[str]) -> bool:
        """Whether the program gets this key, or a value that a formula works out from it."""
        return any(
            self._is_passed(each, in_config) and (self.spec.flags.get(each) != "" or each in in_config)
            for each in keys_made_from(self.sweep.formulas, key)
        )

    def _unpassed(self, in_config: Collection[str]) -> dict[str, str]:
        """The keys that tell trials apart, but arrive only through $TUNE_PARAMS, and what to say of each."""
        # A stage's key may only describe it, as a model's size does. An empty flag says so.
        staged = (key for key in stage_keys(self.sweep) if key not in self.spec.flags)
        roles = dict.fromkeys(staged, "is set by a stage")
        roles |= dict.fromkeys([*grid.varying(self.sweep), *self.sweep.search.over], "is searched")
        return {
            key: _not_passed(key, role, has_empty_flag=key in self.spec.flags)
            for key, role in roles.items()
            if not self._arrives(key, in_config)
        }

    def why_lost(self, params: Params, received: Received, project: Path) -> str:
        if received.all("reads_params"):
            return ""
        in_config = self._paths_in(read_config(project / self.spec.config)) if self.spec.config else ()
        if received.all("started") and _PYTHON.fullmatch(self.executable):
            harmless = {"seed", "epoch"} - self.sweep.search.over.keys()
            for key, why in sorted(self._unpassed(in_config).items()):
                if key not in harmless:
                    return why
        for key, value in with_objects_whole(params, self.sweep.nested).items():
            words = self._appended({key: value}, in_config)
            pairs = zip(self.command, self.command[1:], strict=False)
            flags = [word.partition("=")[0] for word in words[:1]]
            flags += [word.partition("=")[0] for word in self.command if word.endswith(f"={{{key}}}")]
            flags += [before for before, word in pairs if word == f"{{{key}}}"]
            is_left_out = self.spec.args == "flags" and key not in (
                *self._mentioned,
                *in_config,
                *self.spec.flags,
            )
            if value is False and is_left_out:
                why = why_lost(key, value, key if key.startswith("-") else f"--{key}", [], received)
            elif isinstance(self.spec.flags.get(key), dict) and not isinstance(value, list):
                why = ""  # its arguments may say anything, as --no-fast does for false
            else:
                why = why_lost(key, value, flags[0], words or ["{}"], received) if flags else ""
            if why and not (key == "seed" and key not in grid.all_keys(self.sweep)):
                return why
        return ""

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
            elif self.spec.args == "none" and key not in (*self._mentioned, *self.spec.flags, "epoch"):
                endings = [path for path in paths if path.endswith(f".{key}")]
                fix = f"; did you mean {endings[0]}?" if endings else did_you_mean(key, paths)
                raise UserError(
                    f"{project / name}: has no key {key}{fix or '; add it there, or to the command'}"
                )
        return paths

    def _paths_in(self, config: Config) -> dict[str, KeyPath]:
        """Where nothing else passes `seed`, it stands for the file's only one, such as `train.seed`."""
        paths = config.paths()
        seeds = [path for path in paths.values() if path[-1] == "seed"]
        is_passed = self.spec.args != "none" or "seed" in (*self._mentioned, *self.spec.flags)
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
        command = map(with_variables_marked, self.command) if self.spec.setup else self.command
        is_seed_ours = runtime.seed is not None and "seed" not in grid.all_keys(self.sweep)
        seen = {"seed": runtime.seed or ""} if is_seed_ours and self.spec.args != "none" else {}
        return [
            *(self._style.fill(argument, values) for argument in command),
            *self._appended(whole, in_config, seen),
            *(self._style.fill(argument, resuming) for argument in self.spec.resume if runtime.checkpoint),
        ]

    def _appended(
        self, params: Params, in_config: Collection[str], seen: Mapping[str, Spelling] | None = None
    ) -> list[str]:
        """`seen`: spellings that the program's parser has shown, for keys that `program.flags` lacks."""
        flags, words = {**(seen or {}), **self.spec.flags}, []
        for key, value in params.items():
            if key in self.spec.flags or (key in flags and key not in (*self._mentioned, *in_config)):
                words += self._style.spelled(key, value, flags[key])
            elif key not in self._mentioned and key not in in_config:
                words += self._style.appended(key, value)
        return words

    @property
    def uses_seed(self) -> bool:
        return self._is_passed("seed", ()) or self.spec.config is not None


def _not_passed(key: str, role: str, *, has_empty_flag: bool) -> str:
    fix = f"add {{{key}}} to the command, or use program.args"
    if has_empty_flag:
        fix = f'its spelling in program.flags is empty; write one, such as "--{key}={{}}"'
    return f"{key} {role}, but nothing passes it to the program, so its values would all train alike; {fix}"
