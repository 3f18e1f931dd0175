"""Reads the folders that no worker wrote: the classic tuner's, and those of `tune train --out`."""

from pathlib import Path

from tuner.classic.log_reader import read_log
from tuner.errors import UserError
from tuner.files import read_json
from tuner.metrics import Row, add_evaluations, curve_of, divergence, read_rows
from tuner.programs.builtin.program import Builtin, usual_dataset
from tuner.programs.kinds import program_of
from tuner.report.load.folders import LooseFolder
from tuner.space import names
from tuner.space.sweep import Params, SearchSpec, Sweep
from tuner.state import Outcome, SweepState, trial_state
from tuner.store.records import Snapshot, SweepRecord, TrialRecord
from tuner.store.trial import TrialSpec


def is_classic(path: Path) -> bool:
    return (path / "tmps").is_dir()


def is_by_hand(path: Path) -> bool:
    return (path / "params.json").is_file()


def read_classic(path: Path, label: str) -> LooseFolder:
    folder = _empty(path, label, "classic")
    for job in sorted((path / "tmps").iterdir()):
        log = job / "checkpoints" / "log.txt"
        if job.name.startswith(".") or not log.parent.is_dir():
            continue
        run, config = names.split_job_name(job.name)[:2]
        run = run or path.name
        try:
            params = names.decode(config)
            rows, damaged = read_log(log) if log.exists() else ([], 0)
        except (UserError, OSError) as error:
            folder.snapshot.notes.append(f"Left out tmps/{job.name}: {error}")
            continue
        dataset, _, model = run.partition("_")
        params["model"] = model or run
        if model and dataset != usual_dataset(model):
            params["dataset"] = dataset
        folder.add(_record(run, config, params, "classic", rows, damaged), job, rows)
    return folder


def read_by_hand(path: Path, label: str) -> LooseFolder:
    try:
        values = read_json(path / "params.json")
    except ValueError:
        values = None
    if not isinstance(values, dict) or "model" not in values:
        raise UserError(f"{path / 'params.json'}: not written by `tune train`; name a folder of results")
    rows, damaged = read_rows(path / "metrics.jsonl", still_written=True)
    rows = add_evaluations(rows, read_rows(path / "eval.jsonl")[0])
    values = {**Builtin.keys.defaults, **values}
    sweep = Sweep("train", fixed=values)
    spec = TrialSpec.of(program_of(sweep), values)
    record = _record(spec.run, spec.config, spec.params, sweep.name, rows, damaged)
    record.seconds = sum(row.get("seconds") or 0 for row in rows)
    folder = _empty(path, label, sweep.name, values.get("data"))
    folder.add(record, path, rows)
    return folder


def _empty(path: Path, label: str, name: str, data: str | None = None) -> LooseFolder:
    return LooseFolder(
        Snapshot(path, {name: SweepRecord(Sweep(name), SweepState.FINISHED, data=data)}, []), label
    )


def _record(run: str, config: str, params: Params, sweep: str, rows: list[Row], damaged: int) -> TrialRecord:
    """Only the rows tell the state. Whether an unfinished trial still runs is unknown, so it is `paused`."""
    epochs = rows[-1]["epoch"] if rows else 0
    metric = SearchSpec().metric
    if detail := divergence(rows, metric):
        outcome = Outcome.DIVERGED
    elif epochs:
        outcome = Outcome.COMPLETED if epochs >= params.get("epoch", 0) else Outcome.PAUSED
    else:
        outcome = None
    return TrialRecord(
        run,
        config,
        params,
        sweep,
        trial_state(outcome),
        detail=detail or "",
        epochs=epochs,
        curve=curve_of(rows, metric),
        attempts=int(bool(rows)),
        keys=list(dict.fromkeys(key for row in rows for key in row)),
        damaged_lines=damaged,
    )
