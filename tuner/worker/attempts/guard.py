"""Ends a program that knows nothing of the stop file, at a moment when that loses nothing."""

import signal
import time
from collections.abc import Callable
from pathlib import Path

from tuner.programs.checkpoints import ENDINGS, is_log, is_temporary
from tuner.worker.attempts.saves import Saves
from tuner.worker.ranks.processes import files_being_written, processes_of, send, suspended
from tuner.workspace.trial_files import TrialFiles

_IN_FLIGHT = 0.03  # seconds for what it had just printed or written to arrive


def end_between_saves(files: TrialFiles, saves: Saves, is_ready: Callable[[], bool]) -> bool:
    """Whether it was ended. It is suspended for the last look, so that no save can begin after that."""
    if not (saves.is_settled and is_ready()):
        return False
    processes = processes_of(files)
    with suspended(processes):
        time.sleep(_IN_FLIGHT)
        if any(_is_part_of_a_save(path, files, saves) for path in files_being_written(processes)):
            return False
        if not is_ready() or saves.look() or not saves.is_settled:
            return False
        send(processes, signal.SIGKILL)  # a milder signal would let it save half an epoch
    return True


def _is_part_of_a_save(path: Path, files: TrialFiles, saves: Saves) -> bool:
    if not path.is_relative_to(files.output.parent.resolve()):
        return False
    if is_temporary(path) or path.suffix in ENDINGS:
        return True
    found = (checkpoint.path.resolve() for checkpoint in saves.found)
    return any(path == place or (path.is_relative_to(place) and not is_log(path)) for place in found)
