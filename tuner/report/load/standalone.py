"""Reads the folders that no worker wrote: the classic tuner's, and those of `tune train --out`."""

from dataclasses import dataclass
from pathlib import Path

from tuner.classic.log_reader import read_log
from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.common.state import Outcome, SweepState, trial_state
from tuner.metrics.axis import PLAIN, Axis
from tuner.metrics.files import add_evaluations, read_rows
from tuner.metrics.progress import Points
from tuner.metrics.records import Row, curve_of
from tuner.programs.builtin.program import Builtin, usual_dataset
from tuner.programs.kinds import program_of
from tuner.space import names
from tuner.space.sweep import SearchSpec, Sweep
from tuner.store.records import Snapshot, SweepRecord, TrialRecord
from tuner.store.trials.trial import Trial, TrialSpec


@dataclass(frozen=True)
class StandaloneTrial(Trial):
    """A trial that no worker ran. It has no attempts, and its rows are read already."""

    logged: list[Row]

    def rows(self) -> list[Row]:
        return self.logged

    def checkpoint_folder(self) -> Path | None:
        folder = self.folder / "checkpoints"
        return folder if any(path.stem != "log" for path in folder.glob("*")) else None

    def log_files(self) -> list[Path]:
        return [
            log for log in (self.folder / "log.txt", self.folder / "checkpoints/log.txt") if log.is_file()
        ]


def is_classic(path: Path) -> bool:
    return (path / "tmps").is_dir()


def is_by_hand(path: Path) -> bool:
    return (path / "params.json").is_file()


def read_classic(path: Path) -> tuple[Snapshot, list[StandaloneTrial]]:
    snapshot = Snapshot(path, {"classic": SweepRecord(Sweep("classic"), SweepState.FINISHED)}, [])
    trials = []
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
            snapshot.notes.append(f"Left out tmps/{job.name}: {error}")
            continue
        dataset, _, model = run.partition("_")
        params["model"] = model or run
        if model and dataset != usual_dataset(model):
            params["dataset"] = dataset
        snapshot.trials.append(_record(TrialSpec(run, config, params), "classic", rows, damaged))
        trials.append(StandaloneTrial(job, rows))
    return snapshot, trials


def read_by_hand(path: Path) -> tuple[Snapshot, list[StandaloneTrial]]:
    try:
        values = read_json(path / "params.json")
    except ValueError:
        values = None
    if not isinstance(values, dict) or "model" not in values:
        raise UserError(f"{path / 'params.json'}: not written by `tune train`; name a folder of results")
    rows, damaged = read_rows(path / "metrics.jsonl", still_written=True)
    rows = add_evaluations(rows, read_rows(path / "eval.jsonl")[0])
    values = {**Builtin.keys.defaults, **values}
    spec = TrialSpec.of(program_of(Sweep("train", fixed=values)), values)
    record = _record(spec, "train", rows, damaged)
    record.seconds = sum(row.get("seconds") or 0 for row in rows)
    sweep = SweepRecord(Sweep("train"), SweepState.FINISHED, data=values.get("data"))
    return Snapshot(path, {"train": sweep}, [record]), [StandaloneTrial(path, rows)]


def _record(spec: TrialSpec, sweep: str, rows: list[Row], damaged: int) -> TrialRecord:
    """A trial's record, from its rows alone. An unfinished one is `paused`, since nothing says if it runs."""
    record = TrialRecord(spec.run, spec.config, spec.params, sweep, damaged_lines=damaged)
    if not rows:
        return record
    metric = SearchSpec().metric
    record.epochs, record.attempts = rows[-1]["epoch"], 1
    record.curve = curve_of(rows, metric)
    record.keys = list(dict.fromkeys(key for row in rows for key in row))
    points = Points(Axis(metric, counting=PLAIN, quits_on_nan=True), keeps_rows=False)
    for row in rows:
        points.add(row)
    record.detail = points.where_diverged(has_ended=True) or ""
    if record.detail:
        record.state = trial_state(Outcome.DIVERGED)
    elif record.epochs:
        has_ended = record.epochs >= spec.params.get("epoch", 0)
        record.state = trial_state(Outcome.COMPLETED if has_ended else Outcome.PAUSED)
    return record
