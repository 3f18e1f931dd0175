"""Makes an attempt ready to go on where the last one ended."""

import shutil

from tuner.common.files import temporary_beside
from tuner.metrics.files import append_records, records_of
from tuner.metrics.progress import restart_mark
from tuner.metrics.sources.printed import Printed
from tuner.metrics.sources.source import MetricSource
from tuner.programs.checkpoints import find_checkpoints, is_newest_torn
from tuner.store.trials.attempt import Attempt, read_facts
from tuner.store.trials.claims import Claim
from tuner.workspace.trial_files import TrialFiles


def carry_on(claim: Claim, before: Attempt | None, files: TrialFiles, source: MetricSource) -> None:
    """Add what the last attempt left unread, and mark where this one may go back to."""
    if before is None:
        return
    attempt = claim.attempt
    pattern = claim.version.program.checkpoint_pattern(claim.spec.params)
    has_saved = _drop_torn_checkpoints(pattern, files) if pattern else _has_written(files)
    source.continue_after(records_of(attempt.earlier_metrics_file))
    append_records(attempt.earlier_metrics_file, source.read(is_final=True))
    reports = attempt.reports(keeps_rows=False)
    if not reports.points:
        _read_old_output(claim)
    saved = reports.saved if reports.points.is_restarting else read_facts(before.folder).saved_points
    append_records(attempt.earlier_metrics_file, [restart_mark(saved if has_saved else 0)])


def _drop_torn_checkpoints(pattern: str, files: TrialFiles) -> bool:
    """A node that dies can leave one, and the program would fail on it. Returns whether any is left."""
    while is_newest_torn(found := find_checkpoints(pattern, files)):
        doomed = found[-1].path.rename(temporary_beside(found[-1].path))
        if doomed.is_dir() and not doomed.is_symlink():
            shutil.rmtree(doomed)
        else:
            doomed.unlink()
    return bool(found)


def _has_written(files: TrialFiles) -> bool:
    """To be asked while the project is not lent."""
    return any(
        folder.is_dir() and any(folder.iterdir()) for folder in (files.checkpoints, files.output, files.work)
    )


def _read_old_output(claim: Claim) -> None:
    """A pattern that has been mended can still read what earlier attempts printed."""
    sweep = claim.version.sweep
    for log in claim.trial.log_files() if sweep.program.metrics.regex else ():
        printed = Printed(sweep.program.metrics.regex, sweep.program.progress.key)
        with log.open("rb") as file:
            while data := file.read(2**20):
                append_records(claim.attempt.earlier_metrics_file, printed.feed(data))
