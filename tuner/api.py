"""For notebooks and scripts: submit an entry, and load results as pandas DataFrames.

A mistake in the arguments or files raises `tuner.UserError`, with the command line's message.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from tuner.control import submit as submitting
from tuner.control import waiting
from tuner.report.analysis.ranking import Group, rank
from tuner.report.load.filters import select
from tuner.report.load.opening import Out, open_folders
from tuner.report.load.results import collect
from tuner.report.render import frames
from tuner.space.entry import SECTIONS

Submitted = submitting.Submitted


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
    options = submitting.SubmitOptions(
        entry,
        out=out if out is None or isinstance(out, str) else str(Path(out).absolute()),
        params=Path(params),
        overrides=[f"{key}={_as_set(key, value)}" for key, value in (overrides or {}).items()],
        cluster=cluster,
        data=None if data is None else os.fspath(data),
        image=None if image is None else os.fspath(image),
        account=account,
        new_code=new_code,
    )
    return submitting.submit(options)


def wait(out: Out) -> None:
    """Return once the folder's sweeps have finished, halted or been cancelled."""
    waiting.wait(open_folders([out])[0].path)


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
    results = collect(open_folders(outs), last=last, metric=metric, goal=goal)
    return rank(select(results, [where] if isinstance(where, str) else where))


def _as_set(key: str, value: Any) -> str:
    """The value as it would be typed after --set. Text stays one value, whatever it holds."""
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        has_syntax = any(mark in text for mark in ",[{\"'") and key.partition(".")[0] not in SECTIONS
        return json.dumps([text]) if has_syntax else text
    # Arrays and NumPy's numbers, which notebooks are full of, have tolist().
    return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else list(item))
