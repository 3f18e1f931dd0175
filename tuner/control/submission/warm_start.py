"""What a search learns from besides its own trials, and what it does not and why."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.wording import count, listing
from tuner.report.load.folders import Folder, open_folders
from tuner.search import earlier
from tuner.search.domain import Domain
from tuner.space.spelling import spell
from tuner.space.sweep import METHODS, EarlierSweep, Sweep
from tuner.store.paths import is_run_folder
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.history import is_same_work, view_of

MOST_SWEEPS = 8


def with_earlier_sweeps(version: Version, out: Path) -> tuple[Version, list[str]]:
    """The version with what its search learns from other sweeps, and a note on each of those."""
    sweep, notes, found = version.sweep, list[str](), list[EarlierSweep]()
    takes_earlier = METHODS[sweep.search.method].takes_earlier
    if sweep.search.from_ and not takes_earlier:
        return version, [
            f"search.from is not used: the {sweep.search.method} method cannot learn from it; auto can."
        ]
    if sweep.search.is_exhaustive:
        return version, []
    for folder in _open(sweep, out):
        for name, theirs, label in _sweeps_in(folder, out, sweep):
            difference = _difference(version, out, name) if folder.path == out else "it lies elsewhere"
            records = [each for each in folder.snapshot.trials if each.sweep == name]
            summary = earlier.summarise(label, theirs, [view_of(each, 0) for each in records], sweep)
            trials = count(len(summary.trials), "trial")
            if not difference:
                notes += (
                    [f"Learns from {label} ({trials}), and repeats none of them."] if summary.trials else []
                )
            elif not takes_earlier:
                notes.append(f"Does not learn from {label}: {difference}.")
            elif why := _why_useless(summary, sweep, len(found)):
                notes.append(f"Does not learn from {label}: {why}.")
            else:
                found.append(replace(summary, trials=summary.trials[: earlier.MOST_TRIALS]))
                notes.append(_note_on_taking(summary, sweep, difference if folder.path == out else ""))
    return replace(version, sweep=replace(sweep, earlier=found)), notes


def _open(sweep: Sweep, out: Path) -> list[Folder]:
    try:
        return (
            open_folders([*[out] * is_run_folder(out), *sweep.search.from_])
            if sweep.search.from_ or _has_others(out, sweep)
            else []
        )
    except UserError as error:
        raise UserError(f"search.from: {error}") from None


def _has_others(out: Path, sweep: Sweep) -> bool:
    return bool(set(SweepFolder.all_in(out)) - {SweepFolder.named(out, sweep.name)})


def _sweeps_in(folder: Folder, out: Path, ours: Sweep) -> Iterator[tuple[str, Sweep, str]]:
    for name, record in folder.snapshot.sweeps.items():
        if folder.path != out:
            yield (
                name,
                record.sweep,
                folder.label if len(folder.snapshot.sweeps) == 1 else f"{name} in {folder.label}",
            )
        elif name != ours.name and not record.sweep.stage:
            yield name, record.sweep, name


def _difference(ours: Version, out: Path, name: str) -> str:
    """How the other sweep differs from ours, in words. Empty if equal values give equal results."""
    theirs = SweepFolder.named(out, name).version()
    if not is_same_work(ours, theirs):
        return "its program, data or env is another"
    if theirs.fingerprint not in ours.fingerprints:
        return "its code is another"
    for key, value in ours.sweep.fixed.items():
        if key != "seed" and theirs.sweep.fixed.get(key, value) != value:
            return f"its {key} is {spell(theirs.sweep.fixed[key])}, not {spell(value)}"
    return ""


def _why_useless(summary: EarlierSweep, sweep: Sweep, taken: int) -> str:
    if len(summary.trials) < earlier.FEWEST_TRIALS:
        return f"it has only {count(len(summary.trials), 'trial')} with a result"
    if not earlier.shared_keys([trial.params for trial in summary.trials], sweep):
        return f"it did not vary {listing(Domain(sweep).keys)}"
    return f"{MOST_SWEEPS} earlier sweeps are the most" if taken >= MOST_SWEEPS else ""


def _note_on_taking(summary: EarlierSweep, sweep: Sweep, difference: str) -> str:
    shared = earlier.shared_keys([trial.params for trial in summary.trials], sweep)
    others = [key for key in Domain(sweep).keys if key not in shared]
    return (
        f"Starts with the best {listing(shared)} of {summary.name} ({count(len(summary.trials), 'trial')})"
        + (f", and learns no more from it, since {difference}" if difference else "")
        + (f". It did not vary {listing(others)}." if others else ".")
    )
