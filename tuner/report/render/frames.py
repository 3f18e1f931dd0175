"""Trials and curves as pandas DataFrames, and as CSV that is safe to open in a spreadsheet."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tuner.report.load.results import text_of, varying
from tuner.report.standings.standings import Standings

TRIAL_COLUMNS = (
    *("out", "run", "config", "sweep", "state", "cause", "rank", "metric", "value", "value_epoch"),
    *("mean", "low", "high", "seeds", "tied", "epochs", "attempts", "gpu_hours", "seconds", "confirms"),
)
CURVE_COLUMNS = ("out", "run", "config", "state", "epoch")


def trials_frame(standings: Standings, top: int | None = None) -> pd.DataFrame:
    """A row for each trial, the ranked ones first. The runs of a configuration share its rank and mean."""
    results = [result for group in standings.groups for result in group.results]
    keys = list(dict.fromkeys([*varying(results), *(key for each in results for key in each.record.params)]))
    rows = []
    for group in standings.groups:
        ranks = {
            run: row for each in group.ranked for row in [standings.row_json(each)] for run in each.completed
        }
        for result in group.in_order(top):
            record = result.record
            row = dict(ranks.get(result, {}))
            row |= {name: getattr(record, name) for name in TRIAL_COLUMNS if hasattr(record, name)}
            row |= {"out": result.folder.label, "metric": result.metric, "value": result.value}
            row["value_epoch"] = result.value_epoch
            rows.append([row.get(name) for name in TRIAL_COLUMNS] + [record.params.get(key) for key in keys])
            rows[-1] += [record.short_id, standings.why(result)]
    # These two come last, and give way to a hyperparameter of their name.
    later = [f"trial_{name}" if name in keys else name for name in ("id", "why")]
    frame = pd.DataFrame(rows, columns=[*TRIAL_COLUMNS, *_apart_from(TRIAL_COLUMNS, keys), *later])
    whole_numbers = dict.fromkeys(["rank", "seeds", "value_epoch"], "Int64")
    return frame.astype(whole_numbers | {"value": float, "tied": "boolean"})


def curves_frame(standings: Standings, top: int | None = None) -> pd.DataFrame:
    """A row for each epoch of each trial: the hyperparameters that vary, and all that it reported."""
    groups = standings.groups
    results = [result for group in groups for result in group.in_order(top)]
    keys = varying([result for group in groups for result in group.results])
    keys += ["seed"] if "seed" not in keys and any(each.record.confirms for each in results) else []
    reported = [result.trial.rows() for result in results]
    metrics = pd.DataFrame([row for rows in reported for row in rows])
    metrics = metrics.reindex(columns=list(dict.fromkeys(["epoch", *metrics.columns])))
    names = CURVE_COLUMNS[:-1]
    facts = [
        [each.folder.label, each.record.run, each.record.config, each.record.state, *map(each.get, keys)]
        for each in results
    ]
    trials = pd.DataFrame(facts, columns=[*names, *_apart_from([*names, *metrics.columns], keys)])
    repeated = trials.loc[trials.index.repeat(list(map(len, reported)))].reset_index(drop=True)
    return pd.concat([repeated, metrics.rename(columns={name: f"metric_{name}" for name in names})], axis=1)


def to_csv(frame: pd.DataFrame) -> str:
    texts = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.copy()
    for name in texts:
        safe[name] = pd.Series([_cell(value) for value in frame[name]], index=frame.index, dtype=object)
    return safe.rename(columns=_cell).to_csv(index=False, lineterminator="\r\n")


def _apart_from(taken: Sequence[str], keys: Sequence[str]) -> list[str]:
    return [f"param_{key}" if key in taken else key for key in keys]


def _cell(value: Any) -> Any:
    """A value for a CSV cell. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    if isinstance(value, list | dict):
        value = text_of(value)
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
        return f"'{value}"
    return value
