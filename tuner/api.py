"""For notebooks and scripts: submit an entry, and load results as pandas DataFrames.

A mistake in the arguments or files raises `tuner.UserError`, with the command line's message.
"""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tuner.client._call import accepts
from tuner.common.errors import UserError
from tuner.control import steering, waiting
from tuner.control.stages import promoting
from tuner.control.submission import submit as submitting
from tuner.control.submission.resume import Changes, resume_all
from tuner.programs.function.naming import name_of, named
from tuner.report.load.folders import Out, open_folders
from tuner.report.render import frames
from tuner.report.standings.standings import Options, Standings
from tuner.space import grid
from tuner.space.entries.entry import SECTIONS
from tuner.space.entries.overrides import Override, read_typed
from tuner.space.entries.sections import RESOURCE_KEYS, SEARCH_KEYS
from tuner.space.schema.rules import Count, shown
from tuner.space.schema.validation import validate, validate_keys
from tuner.space.sweep import Sweep
from tuner.space.text.document import Location
from tuner.store.paths import resolve_out
from tuner.store.sweeps.folder import SweepFolder, sweeps_in

Submitted = submitting.Submitted
_PATH = str | os.PathLike


def submit(
    entry: str | Mapping[str, Any] | Callable[..., Any],
    *,
    out: Out | None = None,
    params: Out = "models/parameters.json",
    overrides: Mapping[str, Any] | None = None,
    cluster: str | None = None,
    data: Out | None = None,
    image: Out | None = None,
    account: str | None = None,
    new_code: bool = False,
    space: Mapping[str, Any] | None = None,
    search: Mapping[str, Any] | None = None,
    resources: Mapping[str, Any] | None = None,
    name: str | None = None,
    keep_results: bool = False,
) -> Submitted:
    """Do what `tune submit` does, and return at once. `overrides` is `--set`: {"search.trials": 20}.

    `entry` is the name of one in `params`, or a dict that is one, or a function to call with `space`.
    """
    _expect(str | Mapping | Callable, "an entry's name, an entry as a dict, or a function", entry=entry)
    _expect(Mapping | None, "a dict", space=space, search=search, resources=resources)
    _expect(str | None, "text", name=name, cluster=cluster, account=account)
    _expect(_PATH, "a path", params=params)
    _expect(_PATH | None, "a path", out=out, data=data, image=image)
    _expect(Mapping | None, 'a dict, such as {"search.trials": 20}', overrides=overrides)
    sections = {key: dict(value) for key, value in [("search", search), ("resources", resources)] if value}
    body, attached = None, None
    if isinstance(entry, str):
        if name:
            raise UserError(
                f"name: {entry} has a name already; leave it out, or choose the folder with `out`"
            )
        name, overrides = entry, {**(space or {}), **sections, **(overrides or {})}
    elif isinstance(entry, Mapping):
        name = name or (Path(out).name if out else "sweep")
        body, overrides = _as_json("entry", {**entry, **(space or {})}), {**sections, **(overrides or {})}
    else:
        name, function = name or name_of(entry), named(entry, Path.cwd())
        body = _as_json("space", {**(space or {}), **sections, "function": function.reference})
        attached = function.files
    options = submitting.SubmitOptions(
        name,
        out=None if out is None else _as_out(out),
        params=Path(params),
        overrides=[_override(key, value) for key, value in (overrides or {}).items()],
        cluster=cluster,
        data=None if data is None else os.fspath(data),
        image=None if image is None else os.fspath(image),
        account=account,
        new_code=new_code,
        keep_results=keep_results,
        body=body,
        attached=attached,
    )
    if callable(entry):
        _check_call(entry, submitting.plan(options).version.sweep)
    submitted = submitting.submit(options)
    for note in submitted.notes if body else ():
        print(f"tune: {note}", file=sys.stderr)  # nothing else would show them in a notebook
    return submitted


def _check_call(function: Callable[..., Any], sweep: Sweep) -> None:
    keys = set(grid.all_keys(sweep)) - sweep.nested.keys()
    keys |= {"seed"} if sweep.search.confirm else set()
    keys -= set() if accepts(function, "epoch") else {"epoch"}
    try:
        inspect.signature(function).bind(**dict.fromkeys(keys))
    except TypeError as error:
        given = ", ".join(sorted(keys)) or "no values"
        raise UserError(
            f"{name_of(function)} cannot be called with {given}: {error}; mend `space` or the function"
        ) from None


def add(out: Out, values: Mapping[str, Any], *, entry: str | None = None) -> str:
    """Do what `tune add` does. Returns the trial's id."""
    _expect(Mapping, 'a dict, such as {"lr": 0.1}', values=values)
    return steering.add(steering.only_sweep(_sweeps(out, entry)), _single_values(values))[0].short_id


def stop(out: Out, *trials: str) -> None:
    """Do what `tune stop` does. A trial is named by its `id`, or its config string."""
    for trial in trials:
        _expect(str, "ids, as separate arguments", trials=trial)
    steering.stop(_sweeps(out, None), trials)


def resume(
    out: Out,
    *,
    trials: int | None = None,
    gpu_hours: float | None = None,
    entry: str | None = None,
    keep_results: bool = False,
) -> list[Submitted]:
    """Do what `tune resume` does, for each sweep of the folder. The two budgets are new totals."""
    given = {key: value for key, value in [("trials", trials), ("gpu_hours", gpu_hours)] if value is not None}
    search = {key: validate(value, SEARCH_KEYS[key], Location(key)) for key, value in given.items()}
    return list(resume_all(_sweeps(out, entry), Changes(search=search, keep_results=keep_results)))


def promote(
    out: Out,
    values: Mapping[str, Any],
    *,
    top: int = 3,
    new: Out | None = None,
    resources: Mapping[str, Any] | None = None,
    entry: str | None = None,
) -> Submitted:
    """Do what `tune promote` does: `values` is `--set`, and `new` is `--out`."""
    _expect(Mapping, 'a dict, such as {"epoch": 90}', values=values)
    _expect(Mapping | None, "a dict", resources=resources)
    _expect(_PATH | None, "a path", new=new)
    changes = Changes(validate_keys(resources or {}, RESOURCE_KEYS, Location("resources")))
    source, top = promoting.stage_to_promote(_sweeps(out, entry)), validate(top, Count, Location("top"))
    return promoting.promote(source, top, _single_values(values), _as_out(new) if new else None, changes)


def _sweeps(out: Out, entry: str | None) -> list[SweepFolder]:
    _expect(_PATH, "a path, such as the `folder` of what submit returned", out=out)
    _expect(str | None, "text", entry=entry)
    return sweeps_in(resolve_out(_as_out(out)), entry)


def _as_out(out: Out) -> str:
    return out if isinstance(out, str) else str(Path(out).absolute())


def _single_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values with each list wrapped, so that it is one value and not a list of choices."""
    return {
        key: [value] if isinstance(value, list) else value
        for key, value in _as_json("values", values).items()
    }


def wait(out: Out) -> None:
    """Return once the folder's sweeps have finished, halted or been cancelled."""
    _expect(_PATH, "a path, such as the `folder` of what submit returned", out=out)
    for _ in waiting.follow([open_folders([out])[0].snapshot]):
        pass


def trials(
    *outs: Out,
    where: str | Sequence[str] = (),
    last: bool = False,
    metric: str | None = None,
    goal: Literal["max", "min"] | None = None,
    judge: Literal["best", "last", "tail"] | None = None,
) -> pd.DataFrame:
    """A row for each trial, the best of each group first, with a column for each hyperparameter."""
    return frames.trials_frame(_load(outs, where, last, metric, goal, judge))


def curves(*outs: Out, where: str | Sequence[str] = ()) -> pd.DataFrame:
    """A row for each epoch of each trial, with the hyperparameters that vary and all that it reported."""
    return frames.curves_frame(_load(outs, where))


def importance(
    *outs: Out,
    where: str | Sequence[str] = (),
    last: bool = False,
    metric: str | None = None,
    goal: Literal["max", "min"] | None = None,
    judge: Literal["best", "last", "tail"] | None = None,
) -> pd.DataFrame:
    """A row for each searched key of each sweep, the most important first, as `tune importance` gives."""
    from tuner.report.analysis.findings import COLUMNS, findings  # SciPy is slow to import

    found = findings(_load(outs, where, last, metric, goal, judge))
    rows = [row for finding in found for row in finding.rows()]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"importance": float})


def _load(
    outs: Sequence[Out],
    where: str | Sequence[str],
    last: bool = False,
    metric: str | None = None,
    goal: str | None = None,
    judge: str | None = None,
) -> Standings:
    for out in outs:
        _expect(_PATH, "a path; write several as separate arguments", out=out)
    conditions = (
        list(where) if isinstance(where, Iterable) and not isinstance(where, str | Mapping) else [where]
    )
    for condition in conditions:
        _expect(str, 'text, such as "momentum=0.9", or a list of such', where=condition)
    _expect(str | None, "text", metric=metric, goal=goal, judge=judge)
    options = Options(where=conditions, last=last, metric=metric, goal=goal, judge=judge)
    return Standings(open_folders(outs), options)


def _expect(kind: Any, wanted: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kind):
            raise UserError(f"{name}: expected {wanted}, got {shown(value)}")


def _override(key: str, value: Any) -> Override:
    """A key and value as `--set` would give them, except that text stays one value, whatever it holds."""
    _expect(str, "keys that are text", overrides=key)
    section = key.partition(".")[0]
    if isinstance(value, _PATH):
        text = os.fspath(value)
        has_syntax = any(mark in text for mark in ",[{\"'") and section not in SECTIONS
        return Override(key, [text] if has_syntax else read_typed(key, text))
    plain = _as_json("overrides", {key: value})[key]
    return Override(key, json.dumps(plain) if key.startswith("env.") else plain)


def _as_json(argument: str, values: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for key, value in values.items():
        _expect(str, "keys that are text", **{argument: key})
        try:
            converted[key] = json.loads(json.dumps(value, allow_nan=False, default=_plain))
        except (TypeError, ValueError):
            fix = "give finite numbers, text, lists or dicts"
            raise UserError(f"{argument}: {key} cannot be {value!r}; {fix}") from None
    return converted


def _plain(value: Any) -> Any:
    """The value in plain Python types, also if it is an array or one of NumPy's numbers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)
