"""Conditions such as `--where momentum=0.9`."""

import re
from collections.abc import Sequence
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.common.state import State
from tuner.report.load.results import FACTS, Result, text_of
from tuner.space.conditions import Condition


def select(results: Sequence[Result], conditions: Sequence[str]) -> list[Result]:
    """The trials that meet every condition."""
    kept = list(results)
    for text in conditions:
        condition, keys = _read(text, results)
        kept = [each for each in kept if _holds(condition, {name: each.get(keys[name]) for name in keys})]
    return kept


def about_values(conditions: Sequence[str], results: Sequence[Result]) -> list[str]:
    """The conditions that do not depend on how a trial did."""
    names = {"out", "run", "sweep", *(key for result in results for key in result.record.params)}
    return [each for each in conditions if names.issuperset(_read(each, results)[1].values())]


def why_none(results: Sequence[Result], conditions: Sequence[str]) -> str:
    """The message for conditions that no trial meets. It lists the values that there are."""
    there_are = []
    for key in dict.fromkeys(key for each in conditions for key in _read(each, results)[1].values()):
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


def _read(text: str, results: Sequence[Result]) -> tuple[Condition, dict[str, str]]:
    """The condition, and the trials' own spelling of each name in it."""
    if not re.search(r"[=<>]\s*\S|\sin\b", text):
        raise UserError(
            f"--where: `{text}` is not a condition; write one such as momentum=0.9 or 'lr_value<0.1'"
            " (with the quotes, or the shell takes the < for itself)"
        )
    try:
        condition = Condition.from_command_line(text)
    except UserError as error:
        raise UserError(f"--where {text}: {error}") from None
    keys = {name: known_key(name, results, "--where") for name in condition.names}
    if list(keys) == ["state"] and not any("state" in result.record.params for result in results[:1]):
        for unknown in set(re.findall(r"\w+", text)) - {*State, "state", "and", "or", "not", "in"}:
            raise UserError(f"--where {text}: `{unknown}` is none of the states {', '.join(State)}")
    return condition, keys


def _holds(condition: Condition, values: dict[str, Any]) -> bool:
    try:
        return bool(condition.holds(values))
    except TypeError:  # this trial has text where the condition needs a number
        return False
