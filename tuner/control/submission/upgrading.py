"""Freezes tune itself, and replaces an earlier release's frozen tune before a command writes to its sweep."""

import shlex
import shutil
import time
from pathlib import Path

import tuner
from tuner.cluster.backend import backend_of
from tuner.cluster.observing import observe
from tuner.common.errors import UserError
from tuner.common.files import read_json, temporary_beside, write_json
from tuner.control.submission.manifests import manifest_of_linked
from tuner.control.waiting import is_at_work
from tuner.programs.code import ENTRIES, FrozenCode
from tuner.programs.program import Program
from tuner.store.paths import FORMAT, FORMAT_FILE, is_outdated
from tuner.store.sweeps.folder import SweepFolder, Version

EXIT_SECONDS = 15  # that the workers of a sweep that has ended may take to exit


def freeze_tune(code: FrozenCode, program: Program) -> None:
    """Copy today's tune into `code`, in place of one of another format. The user's project is not touched."""
    if read_json(code.importable / FORMAT_FILE) == {"format": FORMAT}:
        return
    new = FrozenCode(temporary_beside(code.importable))
    try:
        # With its compiled files, which spare every first import a compilation.
        shutil.copytree(Path(tuner.__file__).parent, new.package, ignore=shutil.ignore_patterns("shipped"))
        for name, text in {**ENTRIES, **program.entry_scripts}.items():
            new.entry(name).write_text(text)
        shutil.copy(new.package / "client" / "_site.py", new.importable / "sitecustomize.py")
        write_json(new.importable / FORMAT_FILE, {"format": FORMAT})
        if code.importable.exists():
            code.importable.rename(new.folder / "replaced")
        new.importable.rename(code.importable)
    finally:
        shutil.rmtree(new.folder, ignore_errors=True)


def add_manifest(code: FrozenCode, version: Version) -> None:
    """Give a project that an earlier release froze the manifest that it lacks."""
    if code.project.is_dir() and not code.manifest_file.exists():
        manifest_of_linked(code, version).write(code.manifest_file)


def upgrade(out: Path, *, take_over: bool = False) -> None:
    """Make a run folder of an earlier format today's. Workers read every sweep in it, so all are upgraded.

    `take_over` is the user's word that workers which cannot be checked from here are gone.
    """
    if not is_outdated(out):
        return
    check_no_old_workers(out, take_over=take_over)
    try:
        for folder in SweepFolder.all_in(out):
            version = folder.version()
            if folder.code(version.code).folder.is_dir():
                freeze_tune(folder.code(version.code), version.program)
            for earlier in map(folder.version, range(version.number, 0, -1)):
                add_manifest(folder.code(earlier.code), earlier)
        write_json(out / FORMAT_FILE, {"format": FORMAT})  # last, so that an interrupted upgrade is repeated
    except OSError as error:
        raise UserError(f"{out}: cannot write there: {error}; nothing was submitted") from None


def check_no_old_workers(out: Path, *, take_over: bool = False) -> None:
    """An earlier release's workers would misread what this one writes."""
    if not is_outdated(out):
        return
    snapshot = observe(out)
    is_unknown = all(record.workers_running is None for record in snapshot.sweeps.values())
    if (take_over and is_unknown) or not is_at_work(snapshot):
        for _ in range(EXIT_SECONDS):
            if not any(map(_has_jobs, SweepFolder.all_in(out))):
                return
            time.sleep(1)
    raise UserError(
        f"{out}: workers of an earlier release of tune still run or wait there. Wait until they end, or run "
        f"`tune cancel {shlex.quote(str(out))}`, and then repeat this command. Nothing was changed."
    )


def _has_jobs(folder: SweepFolder) -> bool:
    workers = backend_of(folder.version().profile).workers(folder)
    return bool(workers and workers.has_jobs)
