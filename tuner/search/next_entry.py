"""A sweep written back as an entry of parameters.json, complete in itself."""

import json
from dataclasses import asdict, fields
from typing import Any

from tuner.programs.kinds import program_of
from tuner.space.entries.cases import with_objects_whole
from tuner.space.schema.quantities import format_time
from tuner.space.sweep import Params, Range, Resources, SearchSpec, Sweep
from tuner.space.text.syntax import read_number

_ALWAYS_WRITTEN = ("model", "epoch", "weight_decay")  # a name or MASTER would otherwise decide these
_TIMES = ("time", "grace_time", "hang_time")


def as_entry(sweep: Sweep) -> dict[str, Any]:
    program = program_of(sweep)
    keys = program.keys

    def written(value: Any) -> Any:
        """A value as an entry would have it.

        An own program's text stays text, even if it looks like a number.
        """
        is_text = isinstance(value, str) and keys.is_open
        looks_otherwise = is_text and (read_number(value) is not None or value in ("True", "False"))
        return {"text": value} if looks_otherwise else value

    def alone(value: Any) -> Any:
        return [value] if isinstance(value, list | dict) and keys.is_open else written(value)

    def with_ranges(values: Params, ranges: dict[str, Range]) -> Params:
        spans = {key: _range(bounds) for key, bounds in ranges.items()}
        whole = with_objects_whole(values | spans, sweep.nested)
        return {key: value if key in spans else alone(value) for key, value in whole.items()}

    fixed = {
        key: value
        for key, value in sweep.fixed.items()
        if key not in sweep.search.over
        if key in _ALWAYS_WRITTEN or key not in keys.defaults or value != keys.defaults[key]
    }
    entry = program.as_entry() | with_ranges(fixed, sweep.ranges)
    entry |= {key: {"formula": text} for key, text in sweep.formulas.items()}
    entry |= {key: list(map(written, values)) for key, values in sweep.choices.items()}

    search: dict[str, Any] = {"method": sweep.search.method} | _changed(sweep.search, SearchSpec())
    if "metric" in search:
        search["goal"] = sweep.search.goal
    if "start" in search:
        search["start"] = [{key: written(value) for key, value in point.items()} for point in search["start"]]
    if "over" in search:
        search["over"] = {key: list(map(written, values)) for key, values in search["over"].items()}
    if "baseline" in search:
        search["baseline"] = {key: written(value) for key, value in search["baseline"].items()}
    for stage in filter(None, [search.get("then"), *search.get("scales", ())]):
        stage["set"] = {key: alone(value) for key, value in stage["set"].items()}
        for key in [key for key, value in stage.items() if not value]:
            del stage[key]
    if "from_" in search:
        search["from"] = search.pop("from_")
    resources = _changed(sweep.resources, Resources())
    resources |= {key: format_time(resources[key]) for key in _TIMES if key in resources}
    resources |= {"memory": f"{resources['memory']}M"} if "memory" in resources else {}
    cases = list(map(with_ranges, sweep.cases, sweep.case_ranges or [{}] * len(sweep.cases)))
    sections = {
        "cases": cases,
        "search": search,
        "resources": resources,
        "env": sweep.env,
        "binds": sweep.binds,
        "notify": sweep.notify and {"command": sweep.notify},
    }
    return entry | {name: section for name, section in sections.items() if section}


def entries_as_text(entries: dict[str, dict[str, Any]]) -> str:
    """A whole parameters file, with a line for each key. A long section has one for each of its own."""

    def block(values: dict[str, Any], indent: str) -> str:
        lines = []
        for key, value in values.items():
            text = json.dumps(value)
            is_long = isinstance(value, dict) and (not indent or (len(indent) == 2 and len(text) > 95))
            lines.append(f"{indent}  {json.dumps(key)}: {block(value, indent + '  ') if is_long else text}")
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    return block(entries, "")


def _range(bounds: Range) -> dict[str, Any]:
    optional = {"log": bounds.log, "step": bounds.step or int(bounds.integer)}
    return {"low": bounds.low, "high": bounds.high} | {key: value for key, value in optional.items() if value}


def _changed(section: SearchSpec | Resources, defaults: SearchSpec | Resources) -> dict[str, Any]:
    values = asdict(section)
    return {
        f.name: values[f.name]
        for f in fields(section)
        if getattr(section, f.name) != getattr(defaults, f.name)
    }
