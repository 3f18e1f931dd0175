"""Conditions such as `--where momentum=0.9`."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.common.state import State
from tuner.report.load.results import FACTS, Result, text_of
from tuner.search.domain import is_number

_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select(results: Sequence[Result], conditions: Sequence[str]) -> list[Result]:
    """The trials that meet every condition."""
    kept = list(results)
    for condition in conditions:
        kept = list(filter(_parse(condition, results), kept))
    return kept


def about_values(conditions: Sequence[str], results: Sequence[Result]) -> list[str]:
    """Those that do not depend on how a trial did."""
    names = {"out", "run", "sweep", *(key for result in results for key in result.record.params)}
    return [each for each in conditions if known_key(_split(each)[0], results, "--where") in names]


def why_none(results: Sequence[Result], conditions: Sequence[str]) -> str:
    """For conditions that no trial meets: the values that there are."""
    there_are = []
    for key in dict.fromkeys(known_key(_split(each)[0], results, "--where") for each in conditions):
        values = list(dict.fromkeys(text_of(result.get(key)) for result in results))
        there_are.append(f"{key} is {', '.join(values[:8])}{', ...' if len(values) > 8 else ''}")
    return f"No trial has {' and '.join(conditions)}; {'; '.join(there_are)}."


def known_key(key: str, results: Sequence[Result], flag: str) -> str:
    """The key as the trials spell it: `lr-value`, as in the trainer's flags, is `lr_value`."""
    known = {*FACTS, *(name for result in results for name in result.record.params)}
    for spelling in (key, key.replace("-", "_")):
        if spelling in known or not results:
            return spelling
    hint = did_you_mean(key, known) or f"; choose from {', '.join(sorted(known))}"
    raise UserError(f"{flag}: no trial has a key `{key}`{hint}")


def _split(condition: str) -> tuple[str, ...]:
    match = _CONDITION.fullmatch(condition)
    if not match or not match[3]:
        raise UserError(
            f"--where: `{condition}` is not a condition; write one such as momentum=0.9 or 'lr_value<0.1'"
            " (with the quotes, or the shell takes the < for itself)"
        )
    return match.groups()


def _parse(condition: str, results: Sequence[Result]) -> Callable[[Result], bool]:
    key, sign, wanted = _split(condition)
    key = known_key(key, results, "--where")
    if sign in _ORDERS:
        bound = _as_number(wanted)
        if bound is None:
            raise UserError(f"--where {condition}: `{sign}` needs a number, such as 0.1 or 1e-4")
        return lambda result: is_number(value := result.get(key)) and _ORDERS[sign](value, bound)
    choices = {wanted, *(choice.strip() for choice in wanted.split(","))}
    if key == "state" and not any(key in result.record.params for result in results[:1]):
        for unknown in {choice for choice in choices if "," not in choice} - set(State):
            raise UserError(f"--where {condition}: `{unknown}` is none of the states {', '.join(State)}")

    def matches(value: Any) -> bool:
        # For a setting that is itself a list, the commas are the list's own.
        return any(_equals(value, choice) for choice in ([wanted] if isinstance(value, list) else choices))

    return lambda result: matches(result.get(key)) != (sign == "!=")


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _equals(value: Any, text: str) -> bool:
    if is_number(value):
        return value == _as_number(text)
    if value is None:
        return text.lower() in ("none", "null", "-")
    if isinstance(value, bool):
        return text.lower() == str(value).lower()
    if isinstance(value, list):
        items = [item.strip(" '\"") for item in text.strip("[]").split(",") if item.strip()]
        return len(items) == len(value) and all(map(_equals, value, items))
    return text == text_of(value)
