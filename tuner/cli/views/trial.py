"""What `tune show` shows."""

import time
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from tuner.cli.views.charts import STATE_STYLES, chart
from tuner.cli.views.tables import Styled, table
from tuner.cli.views.text import labelled, paint, paragraph, printable, stacked
from tuner.common.state import State
from tuner.common.wording import count, duration, hours, value_format
from tuner.metrics.records import NOT_JUDGED
from tuner.report.load.folders import short_path
from tuner.report.load.results import Result, describe, progress_heading
from tuner.report.render import tables
from tuner.report.render.certainty import why_unconfirmed
from tuner.report.render.commands import commands
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Standings
from tuner.search.domain import is_number
from tuner.space.spelling import unescape
from tuner.store.trials.named_checkpoints import named_checkpoints

MOST_ROWS = 6
_NOT_METRICS = ("epoch", "parameters", "val_count")


def trial_lines(result: Result, standings: Standings) -> list[str]:
    group = standings.group_of(result)
    # Paths and commands stay on one line, so that they can be copied.
    items = _paths(result) + commands(result)
    to_copy = [f"  {paint(label.ljust(10), 'dim')}{printable(text)}" for label, text in items]
    curve = chart(result) if result.curve else []
    facts = [_heading(result, group, standings.why(result)), _values(result, group)]
    return stacked([*facts, curve, _epochs(result), _attempts(result), to_copy])


def full_json(result: Result, standings: Standings) -> dict[str, Any]:
    """The row of `tune show --json`.

    A run has its own `value` and `params`, beside its configuration's rank and mean.
    """
    group = standings.group_of(result)
    standing = group.standing_of.get(result)
    return {
        **(standings.row_json(standing) if standing else {"group": group.name, "rank": None}),
        **standings.trial_json(result),
        "detail": result.record.detail,
        "metrics": result.trial.rows(),
        "history": list(map(asdict, result.trial.attempts())),
        "folder": str(result.trial.folder),
        "checkpoints": result.checkpoints and str(result.checkpoints),
        "logs": list(map(str, result.trial.log_files())),
        "commands": {purpose.lower(): command for purpose, command in commands(result)},
    }


def _heading(result: Result, group: Group, why: str) -> list[str]:
    record = result.record
    written = value_format([result.value])
    facts = [
        f"id {record.short_id}",
        record.state + (f" ({record.cause})" if record.state == State.FAILED and record.cause else ""),
    ]
    facts.append(f"{tables.epochs_text(result)} {progress_heading([result])}")
    standing = group.standing_of.get(result)
    if standing:
        facts.append(f"rank {standing.rank:,} of {len(group.ranked):,}")
    if result.value is not None:
        facts.append(f"{result.metric} {written(result.value)} {result.value_place}")
    lines = [paint(printable(unescape(f"{record.run} {record.config}")), "bold")]
    lines += paragraph(", ".join(facts), indent=2, style=STATE_STYLES[record.state].replace("dim", ""))
    lines += paragraph(why, indent=2) if not (record.confirms or result.folder.is_standalone) else []
    if record.confirms:
        lines += paragraph(f"A confirmation, on a fresh seed, of {record.confirms}", indent=2)
    if standing and standing.estimate:
        seeds = f"{count(len(standing.seeds), standing.basis)}: {', '.join(map(written, standing.seeds))}"
        lost = 0 if standing.was_repeated else standing.diverged_seeds + standing.failed_seeds
        seeds += f"; it leaves out {lost} that diverged or failed" * bool(lost)
        lines += paragraph(f"Mean {written(standing.estimate.mean)} on {seeds}", indent=2)
    if standing and (doubt := why_unconfirmed(group, standing)):
        lines += paragraph(f"Not confirmed: {doubt}.", indent=2, style="yellow")
    if record.state != State.COMPLETED:
        lines += [part for line in record.detail.splitlines() for part in paragraph(line, indent=4)]
    if record.damaged_lines:
        skipped = f"Skipped {count(record.damaged_lines, 'damaged line')} in its metrics."
        lines += paragraph(skipped, indent=2, style="yellow")
    return lines


def _values(result: Result, group: Group) -> list[str]:
    params, trainer = result.record.params, result.program.trainer
    fixed = [
        key for key in (trainer.telling_values(params) if trainer else params) if key not in group.trial_keys
    ]
    rest = " (the rest are defaults)" if result.program.keys.defaults else ""
    lines = []
    for label, text in (
        ("Varied", describe(result, group.trial_keys)),
        ("Fixed", describe(result, fixed) + rest),
    ):
        if text:
            lines += labelled(f"  {label}", text, margin=10)
    return lines


def _epochs(result: Result) -> list[str]:
    """The lines for a trial's first and last few epochs, and for the one that its value is from."""
    rows = result.trial.rows()
    if len(rows) > MOST_ROWS:
        wanted = {rows[0]["epoch"], result.value_epoch, *(row["epoch"] for row in rows[-3:])}
        rows = [row for row in rows if row["epoch"] in wanted]
    keys = dict.fromkeys(key for row in rows for key, value in row.items() if is_number(value))
    names = sorted(
        (key for key in keys if key not in (*_NOT_METRICS, result.progress_name)),
        key=lambda key: (key != result.metric, not key.startswith("val"), not key.startswith("train")),
    )
    cells = []
    for row in rows:
        style = "bold" if row["epoch"] == result.value_epoch and NOT_JUDGED not in row else ""
        texts = [f"{row[name]:.4g}" if is_number(row.get(name)) else "-" for name in names]
        cells.append([Styled(text, style) for text in [row.get(NOT_JUDGED) or str(row["epoch"]), *texts]])
    # Only as many columns as fit side by side; --json has them all.
    return list(takewhile(bool, table([result.progress_name, *names], cells, indent=2))) if rows else []


def _attempts(result: Result) -> list[str]:
    attempts = result.trial.attempts()
    has_gpus = any(attempt.gpu_hours for attempt in attempts)
    headers = ["attempt", "started", "job", "host", "time", *(["GPU-h"] if has_gpus else []), "outcome"]
    rows = []
    for attempt in attempts:
        started = time.strftime("%b %d %H:%M", time.localtime(attempt.started))
        row = [attempt.number, started, attempt.owner.job, attempt.owner.host, duration(attempt.seconds)]
        if has_gpus:
            row.append(hours(attempt.gpu_hours))
        why = attempt.cause or attempt.detail.partition("\n")[0][:40]
        outcome = f"{attempt.outcome} ({why})" if why else attempt.outcome
        rows.append([*row, Styled(outcome, STATE_STYLES.get(attempt.outcome, ""))])
    return table(headers, rows, indent=2) if rows else []


def _paths(result: Result) -> list[tuple[str, str]]:
    paths = [("Folder", result.trial.folder), ("Weights", result.checkpoints)]
    named = named_checkpoints(result.folder.path, result.record, result.program)
    paths += [("Weights", path) for path in list(named)[-1:] if not result.checkpoints]
    paths += [("Log", log) for log in result.trial.log_files()[-2:] if log.stat().st_size]
    return [(name, short_path(path)) for name, path in paths if path and path.exists()]
