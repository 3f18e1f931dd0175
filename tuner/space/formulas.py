"""Keys whose value is worked out from others, as in `{"formula": "lr / 10"}`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tuner.common.errors import UserError
from tuner.space.conditions import allows, formula
from tuner.space.sweep import Params, Sweep


def is_formula(written: Any) -> bool:
    return isinstance(written, dict) and "formula" in written


def worked_out(formulas: Mapping[str, str], params: Params) -> Params:
    """`params` with each formula's value. One that has none here, as for a division by zero, is left out.

    A formula must come after those that it uses.
    """
    if not formulas:
        return params
    values = {key: value for key, value in params.items() if key not in formulas}
    for key, text in formulas.items():
        with suppress(UserError):
            values[key] = formula(text).value(values)
    return values


def keys_made_from(formulas: Mapping[str, str], key: str) -> list[str]:
    """The key, and those whose formulas use it, directly or through another formula."""
    keys = [key]
    for other, text in formulas.items():
        keys += [other] if set(keys) & set(formula(text).names) else []
    return keys


def may_run(sweep: Sweep, point: Params) -> bool:
    """Whether a point that has been worked out has all of its values, and meets `search.where`."""
    return all(key in point for key in sweep.formulas) and allows(sweep.search.where, point)
