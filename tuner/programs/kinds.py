"""Which kind of program an entry or a sweep has. A new kind is added here."""

from collections.abc import Sequence
from pathlib import Path

from tuner.programs.builtin.entries import forget_trainer_keys
from tuner.programs.builtin.program import Builtin
from tuner.programs.command.program import Command
from tuner.programs.function.program import Function
from tuner.programs.program import Program
from tuner.space.entries.entry import Entry
from tuner.space.entries.load import read_entry
from tuner.space.entries.overrides import Override
from tuner.space.sweep import Sweep

# By the key of an entry, and field of its sweep, that chooses it. With none of them it is the built-in one.
KINDS: dict[str, type[Program]] = {"command": Command, "function": Function}


def program_of(sweep: Sweep) -> Program:
    return next((kind for key, kind in KINDS.items() if getattr(sweep, key) is not None), Builtin)(sweep)


def load_sweep(
    path: Path, model: str, sub_conf: str | None = None, overrides: Sequence[Override] = ()
) -> tuple[Sweep, list[str]]:
    """The sweep, and remarks for the user. `model` alone may be an entry's whole name."""
    notes: list[str] = []
    return sweep_of(read_entry(path, model, sub_conf, notes), overrides, notes)


def sweep_of(entry: Entry, overrides: Sequence[Override], notes: list[str]) -> tuple[Sweep, list[str]]:
    kind = next((kind for key, kind in KINDS.items() if entry.has(key)), Builtin)
    if kind is not Builtin:
        forget_trainer_keys(entry, KINDS)
    return kind.read(entry, overrides, notes), list(dict.fromkeys(notes))
