"""Whether the searched values, and the seed, reach the program."""

import json
import math
from collections.abc import Mapping
from typing import Any

from tuner.programs.command.received import is_same, plain_name
from tuner.rehearsal.checks.files import names_read
from tuner.rehearsal.run import Run
from tuner.space import grid
from tuner.space.formulas import worked_out
from tuner.space.sweep import Params, Range, Sweep

Evidence = tuple[bool | None, str]  # whether the value arrived, and how that was seen


def other_point(sweep: Sweep, point: Params) -> Params:
    """The point with another value for each searched key. A number gets a lower one, lest it diverge."""
    other = dict(point)
    for key in grid.varying(sweep):
        if key in sweep.ranges:
            other[key] = _other_in(sweep.ranges[key], point[key])
        elif key in sweep.choices:
            other[key] = next(
                each for each in sweep.choices[key] if json.dumps(each) != json.dumps(point[key])
            )
    return worked_out(sweep.formulas, other)


def _other_in(span: Range, value: float) -> float:
    end = span.low if value > span.low else span.high
    middle = math.sqrt(end * value) if span.log and value > 0 else (end + value) / 2
    if span.stride:
        middle = span.low + span.stride * round((middle - span.low) / span.stride)
    middle = min(max(middle, span.low), span.high)
    middle = round(middle) if span.integer else float(f"{middle:.3g}")
    return middle if middle != value else end


def evidence_for(key: str, run: Run, reference: Run, aliases: Mapping[str, list[str]]) -> Evidence:
    """The evidence that a key's value arrived, from a `run` with another value than `reference` had.

    `aliases` are the program's own names for keys.
    """
    sent, received, spec = run.params[key], run.received, run.version.sweep.program
    names = {plain_name(key), *aliases.get(key, ())}
    for word in [*_words(spec.flags.get(key)), *(run.version.sweep.command or ())]:
        names |= {plain_name(word.partition("=")[0])} if f"={{{key}}}" in word or "={}" in word else set()
    command = run.version.sweep.command or []
    names |= {
        plain_name(flag) for flag, word in zip(command, command[1:], strict=False) if word == f"{{{key}}}"
    }
    options = [each for each in received.options if names.intersection(each.names)]
    if spec.config and key not in spec.flags and not any(f"{{{key}}}" in word for word in command):
        options = []  # the file may override its parser's default later
    short = {name.rpartition(".")[2] for name in [*names, *(plain_name(each.name) for each in options)]}
    now, before = (
        [value for name, values in variables.items() if plain_name(name) in short for value in values]
        for variables in (received.variables(last=True), reference.received.variables())
    )
    is_held = any(is_same(sent, value) for value in now)
    if now and not is_held and all(value in before for value in now) and not isinstance(sent, str | list):
        return False, f"the program went on with {json.dumps(now[0])}"
    if any(is_same(sent, each.value) for each in options):
        return True, f"{received.library} got it"
    if is_held:
        return True, "the script holds it"
    earlier = [each.value for each in reference.received.options if names.intersection(each.names)]
    if options and earlier:
        has_changed = options[0].value != earlier[0]
        return has_changed, f"{received.library} made {json.dumps(options[0].value)[:60]} of it"
    if received.all("reads_params"):
        return True, "it reads TUNE_PARAMS"
    if spec.config in names_read(run) and key != "seed":  # a config need not have one
        return True, f"it read {spec.config}"
    is_new = [
        [is_same(sent, value) for values in each.received.variables().values() for value in values]
        for each in (run, reference)
    ]
    return (True, "the script holds it") if any(is_new[0]) and not any(is_new[1]) else (None, "")


def _words(spelling: Any) -> list[str]:
    return [
        word
        for text in (spelling.values() if isinstance(spelling, dict) else [spelling or ""])
        for word in text.split()
    ]


def trains_alike(run: Run, reference: Run) -> bool | None:
    """Whether each result that both runs gave is the same. None if they have too few in common to tell."""
    theirs = {(each.name, each.kind): each.values for each in reference.numbers if each.is_result}
    pairs = [
        pair
        for each in run.numbers
        if len(theirs.get((each.name, each.kind), ())) > 1 or each.split or each.goal
        if each.split
        or each.goal
        or each.label == run.version.sweep.search.metric
        or each.name == run.version.sweep.search.metric
        for pair in zip(each.values, theirs.get((each.name, each.kind), ()), strict=False)
    ]
    if any(one != other for one, other in pairs):
        return False
    return True if pairs and (run.is_complete or len(run.values()) > 2) else None
