"""The host's half of `tune pull`: which of a run folder's files are results."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import Outcome, State
from tuner.remote.wire import Message, Wire
from tuner.report.load.folders import Folder, open_folders
from tuner.report.standings.lookup import find_trial
from tuner.report.standings.standings import Standings
from tuner.store.paths import FORMAT_FILE, run_folders
from tuner.store.pulled import Standing, check_not_pulled
from tuner.store.sweeps import index
from tuner.store.trials.attempt import OUTPUT, PREFIX
from tuner.store.trials.named_checkpoints import named_checkpoints

RECENT = 60  # seconds. A file this new may change again without its size or its coarse time showing it.
LARGEST_OUTPUT = 10**7


def sweeps(_wire: Wire) -> Message:
    return {"outs": [str(folder) for folder in run_folders()]}


def listing(_wire: Wire, out: str, weights: bool, trial: str | None) -> Message:
    (folder,) = open_folders([out])
    if folder.is_standalone:
        raise UserError(f"{folder.path}: was not made by `tune submit`; copy it with scp or rsync")
    check_not_pulled(folder.path)
    kept = _with_weights(folder, trial) if weights else []
    files = {}
    for path in [*_results(folder.path), *(path for each in kept for path in _everything_in(each))]:
        with suppress(FileNotFoundError):
            status = path.stat()
            # A time that is not the file's own makes the next pull look again.
            stamp = status.st_mtime_ns - 10**9 * (time.time() - status.st_mtime < RECENT)
            files[path.relative_to(folder.path).as_posix()] = [status.st_size, stamp]
    snapshot = folder.snapshot
    standing = {
        "sweeps": {
            name: asdict(Standing(record.state, record.workers_running, record.workers_waiting))
            for name, record in snapshot.sweeps.items()
            if not record.end
        },
        "lost": [
            asdict(each.owner) for each in snapshot.trials if each.owner and each.outcome == Outcome.LOST
        ],
        "notes": snapshot.notes,
    }
    weights_in = [path.relative_to(folder.path).as_posix() for path in kept]
    return {"source": str(folder.path), "files": files, "standing": standing, "weights": weights_in}


def _with_weights(folder: Folder, trial: str | None) -> list[Path]:
    standings = Standings([folder])
    chosen = find_trial(standings, trial) if trial else standings.winner()
    if chosen.record.state != State.COMPLETED:  # a later pull would pair its results with older weights
        raise UserError(
            f"{chosen.record.id}: is {chosen.record.state}; only a completed trial's weights come"
        )
    named = named_checkpoints(folder.path, chosen.record, chosen.program)
    places = (*named, chosen.checkpoints, chosen.trial.output_folder)
    found = [path for path in places if path and any(_everything_in(path))]
    if not found:
        raise UserError(
            f"{chosen.record.id}: left no checkpoint and no output, so there are no weights to pull"
        )
    return found


def _results(out: Path) -> Iterator[Path]:
    """The files of a run folder that a pull fetches.

    The sweeps come first: where one is listed as finished, its trials are then listed whole.
    """
    yield out / FORMAT_FILE
    for sweep in _entries(out / "sweeps"):
        for path in _entries(sweep):
            if not re.fullmatch(rf"code-\d+|{index.FOLDER}", path.name):
                yield from _everything_in(path)
    for config in _entries(out):
        if config.name not in ("sweeps", "tmps"):
            for path in _entries(config):
                if path.suffix in (".stdout", ".stderror"):
                    yield path
                elif (path / "trial.json").is_file():
                    yield from _results_of_trial(path)


def _results_of_trial(trial: Path) -> Iterator[Path]:
    for path in _entries(trial):
        if path.name.startswith(PREFIX):
            yield from filter(Path.is_file, _entries(path))
        elif path.name == OUTPUT:
            numbers = (
                each for each in _entries(path) if each.suffix in (".json", ".jsonl") and each.is_file()
            )
            yield from (each for each in numbers if each.stat().st_size <= LARGEST_OUTPUT)
        elif path.is_file():
            yield path


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(".tmp-"))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _everything_in(path: Path) -> Iterator[Path]:
    """The files below a path.

    A link is followed only to a file beside it, as last.pt may be: others lead to data or the project.
    """
    if path.is_symlink():
        if path.is_file() and path.resolve().is_relative_to(path.parent.resolve()):
            yield path
    elif path.is_file():
        yield path
    else:
        for entry in _entries(path):
            yield from _everything_in(entry)
