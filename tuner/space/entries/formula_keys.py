"""Reads an entry's formulas, and checks on a sample of its points that they give values of the right type."""

import random
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from tuner.common.errors import UserError, did_you_mean
from tuner.space import grid
from tuner.space.conditions import allows, formula
from tuner.space.entries.entry import Given
from tuner.space.entries.values import ALWAYS_WHOLE
from tuner.space.schema.keys import Keys
from tuner.space.schema.rules import shown
from tuner.space.spelling import spell
from tuner.space.sweep import Params, Sweep
from tuner.space.text.document import Location

_DRAWS = 500


def read_formulas(written: Mapping[str, Given], others: Collection[str]) -> dict[str, str]:
    """The formulas' texts, each after those that it uses. `others` are the other keys of every trial."""
    uses = {}
    for key, given in written.items():
        if list(given.value) != ["formula"] or not isinstance(given.value["formula"], str):
            raise given.location.error('a formula is text and stands alone, as in {"formula": "lr / 10"}')
        with given.location.blamed():
            names = formula(given.value["formula"]).names
        for name in names:
            if name not in written and name not in others:
                fix = did_you_mean(name, [*others, *written]) or f"; if it is text, write '{name}' in quotes"
                raise given.location.error(f"{name} is not a key that every trial of this entry has{fix}")
        uses[key] = [name for name in names if name in written]
    try:
        return {key: written[key].value["formula"] for key in TopologicalSorter(uses).static_order()}
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise written[cycle[0]].location.error(
            f"these formulas use each other in a cycle: {' -> '.join(cycle)}; give one of them a value"
        ) from None


def check_formulas(sweep: Sweep, keys: Keys, locations: Mapping[str, Location]) -> None:
    generator = random.Random(0)
    for draw in range(_DRAWS if sweep.formulas else 0):
        point = grid.draw(sweep, generator, ends_only=draw % 2 == 0)
        for key, text in sweep.formulas.items() if allows(sweep.search.where, point) else ():
            try:
                _check_value(key, text, point, keys)
            except UserError as error:
                given = " and ".join(f"{name}={spell(point[name])}" for name in formula(text).names)
                raise locations[key].error(f"{f'with {given}, ' * bool(given)}{error}") from None


def _check_value(key: str, text: str, point: Params, keys: Keys) -> None:
    value, setting = formula(text).value(point), keys.declared.get(key)
    is_whole = setting.kind is int if setting else key in ALWAYS_WHOLE
    if is_whole and isinstance(value, float):
        raise UserError(f"`{text}` gives {spell(value)}, but this takes whole numbers; use // or round()")
    try:
        if setting:
            setting.parse(value)
    except UserError as error:
        raise UserError(f"`{text}` gives {shown(value)}: {error}") from None
