"""The files of a trial that `program.checkpoint` names, for cleaning, pulling and exporting them."""

import os
from dataclasses import replace
from pathlib import Path

from tuner.programs.pausing.checkpoints import find_checkpoints, is_log
from tuner.programs.program import Program
from tuner.space.sweep import Params
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.attempt import Attempt
from tuner.store.trials.trial import Trial
from tuner.workspace.manifest import Manifest
from tuner.workspace.trial_files import TrialFiles
from tuner.workspace.working_folder import WorkingFolder

# Each checkpoint, oldest first, with its files. Logs and metrics are no part of it, even inside its folder.
Named = dict[Path, list[Path]]


def named_in(files: TrialFiles, program: Program, params: Params) -> Named:
    pattern = program.checkpoint_pattern(params)
    if not pattern:
        return {}
    others = (each for each in program.output_patterns(params) if each != pattern)
    metrics = {path for each in others for path in files.own_matches(each)}
    named = {}
    for path in (checkpoint.path for checkpoint in find_checkpoints(pattern, files)):
        is_folder = path.is_dir() and not path.is_symlink()
        inside = (
            [Path(top, name) for top, _, names in os.walk(path) for name in names] if is_folder else [path]
        )
        is_meant = not is_folder and path.suffix == Path(pattern).suffix  # as a model.txt may be
        own = [each for each in inside if each not in metrics and (is_meant or not is_log(each))]
        if own:
            named[path] = own
    return named


def named_checkpoints(out: Path, record: TrialRecord, program: Program) -> Named:
    """The checkpoints that `program.checkpoint` names, of a trial that is not running.

    It needs no manifest, which a pulled copy lacks.
    """
    if not (record.attempts and program.checkpoint_pattern(record.params)):
        return {}
    project, trial = SweepFolder.named(out, record.sweep).version(record.version).project, out / record.id
    depths = range(len(Path(project).parts) + 1, 0, -1)
    folders = [WorkingFolder(trial, Manifest(project, depth=depth).working_name).path for depth in depths]
    work = next(filter(Path.is_dir, folders), folders[-1])
    last = Attempt(trial, record.attempts)
    files = replace(last.files(work), checkpoints=Trial(trial).checkpoint_folder() or last.checkpoints)
    return named_in(files, program, record.params)
