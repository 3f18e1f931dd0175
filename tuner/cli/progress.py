"""`tune status`, once or until the work is done."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli.output import JsonFlag, note, print_json
from tuner.cli.selection import Outs, Where
from tuner.errors import UserError

if TYPE_CHECKING:
    from tuner.report.load.folders import Folder
    from tuner.store.records import Snapshot

LONGEST_PAUSE = 60  # seconds between looks at a long sweep on Slurm


def register(app: typer.Typer) -> None:
    app.command()(status)


def status(
    outs: Outs = None,
    keep_watching: Annotated[bool, typer.Option("--watch", help="Follow until the work is done.")] = False,
    where: Where = None,
    every: Annotated[bool, typer.Option("--all", help="List every trial.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show progress, the best so far, time left, and what failed."""
    from tuner.cli.tables import print_lines
    from tuner.report.analysis.problems import notices
    from tuner.report.analysis.ranking import trial_json
    from tuner.report.load.filters import select
    from tuner.report.load.opening import nothing_yet, open_folders
    from tuner.report.load.results import collect

    if keep_watching and as_json:
        raise UserError("--json prints one array, so it cannot --watch; leave one of them out")
    folders = open_folders(outs or [])
    if not folders:
        note(nothing_yet())
    if as_json:
        results = collect(folders)
        print_json(
            trial_json(each) | {"detail": each.record.detail, "damaged_lines": each.record.damaged_lines}
            for each in select(results, where or [])
        )
        for notice in (notice for folder in folders for notice in notices(folder, results)):
            note(f"{notice.text} {notice.command}".strip())
    elif folders:

        def view(folders: "list[Folder]") -> list[str]:
            return _view(folders, in_full=bool(outs or where or every), where=where or [], every=every)

        print_lines(view(_follow(folders, None, view) if keep_watching else folders))


def watch(folder: Path, sweep: str | None = None) -> "Snapshot":
    """Show live progress until the folder's sweeps, or the one named, are no longer active."""
    from tuner.cli.status_view import status_lines
    from tuner.cli.tables import print_lines
    from tuner.report.load.opening import open_folders

    (final,) = _follow(open_folders([folder]), sweep, lambda folders: status_lines(folders[0], sweep=sweep))
    # A ranking usually follows, so the trials are not listed twice.
    print_lines(status_lines(final, sweep=sweep, with_trials=False))
    return final.snapshot


def _view(folders: "list[Folder]", *, in_full: bool, where: Sequence[str], every: bool) -> list[str]:
    from tuner.cli.drawing import stacked
    from tuner.cli.status_view import overview_lines, status_lines

    if folders[1:] and not in_full:
        return overview_lines(folders)
    return stacked([status_lines(folder, where=where, every=every) for folder in folders])


def _follow(
    folders: "list[Folder]", sweep: str | None, view: "Callable[[list[Folder]], list[str]]"
) -> "list[Folder]":
    """On a terminal `view` is redrawn in place; a pipe gets a line for each change."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from tuner.cli.status_view import progress_lines
    from tuner.cli.tables import print_lines

    console = Console()
    if sys.stdout.isatty() and not console.is_dumb_terminal:
        try:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                for _ in _while_active(folders, sweep):
                    live.update(Text.from_ansi("\n".join(view(folders)[: console.height])), refresh=True)
        except KeyboardInterrupt:
            print_lines(view(folders))  # what was on the screen stays there
            raise
        return folders
    before: set[str] = set()
    for _ in _while_active(folders, sweep):
        lines = [line for folder in folders for line in progress_lines(folder, sweep)]
        print_lines(
            f"{time.strftime('%H:%M:%S')} {facts}{left}" for facts, left in lines if facts not in before
        )
        before = {facts for facts, _ in lines}
    return folders


def _while_active(folders: "list[Folder]", sweep: str | None) -> Iterator[None]:
    """Yields for each look, having brought the folders up to date."""
    from tuner.cluster.observing import observe

    def active(folder: "Folder") -> list[str]:
        records = folder.snapshot.sweeps.items()
        return [
            record.cluster for name, record in records if record.state == "active" and sweep in (None, name)
        ]

    began, reading = time.monotonic(), 0.0
    while clusters := {cluster for folder in folders for cluster in active(folder)}:
        yield
        # Each look asks Slurm, which everyone shares, so looks get rarer as the wait gets longer.
        waited = time.monotonic() - began
        pause = 0.5 if clusters == {"workstation"} else min(1 + waited / 20, LONGEST_PAUSE)
        _sleep(max(pause, 4 * reading), [folder.path for folder in filter(active, folders)])
        looked = time.monotonic()
        for folder in filter(active, folders):
            folder.snapshot = observe(folder.path)
        reading = time.monotonic() - looked


def _sleep(seconds: float, paths: Sequence[Path]) -> None:
    """Wakes early once the files say that every sweep has ended."""
    from tuner.store.sweeps import SweepFolder

    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 2))
        sweeps = [sweep for path in paths for sweep in SweepFolder.all_in(path)]
        if all(sweep.ending(sweep.latest_number())[0] for sweep in sweeps):
            return
