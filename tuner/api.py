"""For notebooks and scripts: submit an entry, and load results as pandas DataFrames.

A mistake in the arguments or files raises `tuner.UserError`, with the command line's message.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tuner.control import submit as submitting
from tuner.control import waiting
from tuner.errors import UserError
from tuner.report.analysis.ranking import Group, rank
from tuner.report.load.filters import select
from tuner.report.load.folders import Out, open_folders
from tuner.report.load.results import collect
from tuner.report.render import frames
from tuner.space.entry import SECTIONS
from tuner.space.overrides import Override, read_typed
from tuner.space.rules import shown

Submitted = submitting.Submitted
_PATH = str | os.PathLike


def submit(
    entry: str,
    *,
    out: Out | None = None,
    params: Out = "models/parameters.json",
    overrides: Mapping[str, Any] | None = None,
    cluster: str | None = None,
    data: Out | None = None,
    image: Out | None = None,
    account: str | None = None,
    new_code: bool = False,
) -> Submitted:
    """Do what `tune submit` does, and return at once. `overrides` is `--set`: {"search.trials": 20}."""
    _expect(str, "text", entry=entry)
    _expect(str | None, "text", cluster=cluster, account=account)
    _expect(_PATH, "a path", params=params)
    _expect(_PATH | None, "a path", out=out, data=data, image=image)
    _expect(Mapping | None, 'a dict, such as {"search.trials": 20}', overrides=overrides)
    options = submitting.SubmitOptions(
        entry,
        out=out if out is None or isinstance(out, str) else str(Path(out).absolute()),
        params=Path(params),
        overrides=[_override(key, value) for key, value in (overrides or {}).items()],
        cluster=cluster,
        data=None if data is None else os.fspath(data),
        image=None if image is None else os.fspath(image),
        account=account,
        new_code=new_code,
    )
    return submitting.submit(options)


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
) -> pd.DataFrame:
    """A row for each trial, the best of each group first, with a column for each hyperparameter."""
    return frames.trials_frame(_groups(outs, where, last, metric, goal))


def curves(*outs: Out, where: str | Sequence[str] = ()) -> pd.DataFrame:
    """A row for each epoch of each trial, with the hyperparameters that vary and all that it reported."""
    return frames.curves_frame(_groups(outs, where))


def _groups(
    outs: Sequence[Out],
    where: str | Sequence[str],
    last: bool = False,
    metric: str | None = None,
    goal: str | None = None,
) -> list[Group]:
    for out in outs:
        _expect(_PATH, "a path; write several as separate arguments", out=out)
    conditions = (
        list(where) if isinstance(where, Iterable) and not isinstance(where, str | Mapping) else [where]
    )
    for condition in conditions:
        _expect(str, 'text, such as "momentum=0.9", or a list of such', where=condition)
    _expect(str | None, "text", metric=metric, goal=goal)
    results = collect(open_folders(outs), last=last, metric=metric, goal=goal)
    return rank(select(results, conditions))


def _expect(kind: Any, wanted: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kind):
            raise UserError(f"{name}: expected {wanted}, got {shown(value)}")


def _override(key: str, value: Any) -> Override:
    """Text is read as it is after --set, but it stays one value, whatever it holds."""
    _expect(str, "keys that are text", overrides=key)
    section = key.partition(".")[0]
    if isinstance(value, _PATH):
        text = os.fspath(value)
        has_syntax = any(mark in text for mark in ",[{\"'") and section not in SECTIONS
        return Override(key, [text] if has_syntax else read_typed(key, text))
    try:
        # Arrays and NumPy's numbers, which notebooks are full of, have tolist().
        as_json = json.dumps(
            value,
            allow_nan=False,
            default=lambda item: item.tolist() if hasattr(item, "tolist") else list(item),
        )
    except (TypeError, ValueError):
        raise UserError(
            f"overrides: {key} cannot be {value!r}; give finite numbers, text, lists or dicts"
        ) from None
    is_variable = key.startswith("env.")
    return Override(key, as_json if is_variable else json.loads(as_json))
