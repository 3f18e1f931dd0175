"""What a new version means for the trials that a sweep already has."""

import shlex

from tuner.cluster.observing import observe
from tuner.common.errors import UserError
from tuner.common.state import OPEN
from tuner.common.wording import count
from tuner.control.cancel import cancel
from tuner.control.stages.later_stages import plan_later_stages
from tuner.control.submission.rereading import reread, would_misread
from tuner.control.waiting import is_at_work
from tuner.space.stages import first_name
from tuner.store.reading import has_result, read_sweep_trials
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder, Version


def _leaving_and_returning(folder: SweepFolder, version: Version) -> tuple[list[TrialRecord], int]:
    """The trials with a result that count now and will not, and how many will count again."""
    previous = folder.version()
    if (previous.fingerprints, previous.set_apart) == (version.fingerprints, version.set_apart):
        return [], 0
    trials = list(filter(has_result, read_sweep_trials(folder, previous.sweep)))
    leaving = [trial for trial in trials if previous.counts(trial) and not version.counts(trial)]
    return leaving, sum(version.counts(trial) and not previous.counts(trial) for trial in trials)


def about_earlier_results(folder: SweepFolder, version: Version) -> list[str]:
    """Notes on the trials that the version sets apart or takes back."""
    leaving, returning = _leaving_and_returning(folder, version)
    notes = [f"Counted again: {count(returning, 'earlier trial')}."] if returning else []
    if unlike := sum(trial.fingerprint not in version.fingerprints for trial in leaving):
        notes.append(
            f"Set apart: {count(unlike, 'trial')} of the earlier code, command or env. They cannot win, and "
            "what the entry still names is trained again. If the change does not affect results, keep "
            f"them: tune resume {shlex.quote(str(folder.out))} --keep-results"
        )
    return notes


def check_nothing_finished_is_lost(folder: SweepFolder, version: Version) -> None:
    """Refuse a `tune resume` that would set finished trials apart, and so begin the sweep anew."""
    leaving, _ = _leaving_and_returning(folder, version)
    if finished := sum(t.state not in OPEN and t.fingerprint not in version.fingerprints for t in leaving):
        name = first_name(version.sweep)
        raise UserError(
            f"{folder.out}: the new code would set {count(finished, 'finished trial')} of {name} apart, so "
            "nothing was queued. If the change does not affect results, add --keep-results. To train them "
            f"again: tune submit {shlex.quote(name)} --out {shlex.quote(str(folder.out))} --new-code"
        )


def stop_outdated_work(folder: SweepFolder, version: Version) -> bool:
    """Cancel the workers whose trials the version would set apart or misread. True if there were any.

    Their trials save first, so they can go on if the results are kept after all.
    """
    outdated = [each for each, new in _stages(folder, version) if _outdates(new, each.version())]
    snapshot = observe(folder.out) if outdated else None
    busy = [each for each in outdated if snapshot and is_at_work(snapshot, each.version().sweep.name)]
    if busy:
        cancel(busy, now=False, on_wait=lambda: None)
    return bool(busy)


def reread_results(folder: SweepFolder, version: Version) -> list[str]:
    """Read the trials of all stages again where the version reads them differently. Returns a note."""
    done = sum(reread(each, new) for each, new in _stages(folder, version))
    return [f"Read again, as the entry now says: {count(done, 'trial')}."] if done else []


def _stages(folder: SweepFolder, version: Version) -> list[tuple[SweepFolder, Version]]:
    """The sweep and its later stages, each with its next version, as far as they exist already."""
    planned = [(folder, version), *plan_later_stages(folder, version)]
    return [(each, new) for each, new in planned if each.latest_number()]


def _outdates(new: Version, old: Version) -> bool:
    sets_apart = not old.fingerprints <= new.fingerprints or set(new.set_apart) - set(old.set_apart)
    return bool(sets_apart) or would_misread(old.sweep, new.sweep)
