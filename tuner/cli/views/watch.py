"""Live progress, until the work is done."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from tuner.cli.views.status import progress_lines, status_lines
from tuner.cli.views.text import print_lines
from tuner.control import waiting
from tuner.report.load.folders import Folder, open_folders
from tuner.store.records import Snapshot


def watch(folder: Path, sweep: str | None = None) -> Snapshot:
    """Show live progress until the folder's sweeps, or the one named, are no longer active."""
    (opened,) = open_folders([folder])
    (opened,) = follow([opened], sweep, lambda folders: status_lines(folders[0], sweep=sweep))
    # A ranking usually follows, so the trials are not listed twice.
    print_lines(status_lines(opened, sweep=sweep, with_trials=False))
    return opened.snapshot


def follow(
    folders: list[Folder], sweep: str | None, view: Callable[[list[Folder]], list[str]]
) -> list[Folder]:
    """Show `view` until the work is done, and return the folders as they end.

    A terminal has it redrawn; a pipe gets a line for each change.
    """
    console, looks = Console(), looks_at(folders, sweep)
    if sys.stdout.isatty() and not console.is_dumb_terminal:
        try:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                for folders, is_at_work in looks:  # noqa: PLR1704
                    if is_at_work:
                        live.update(Text.from_ansi("\n".join(view(folders)[: console.height])), refresh=True)
        except KeyboardInterrupt:
            print_lines(view(folders))  # what was on the screen stays there
            raise
        return folders
    before: set[str] = set()
    for folders, is_at_work in looks:  # noqa: PLR1704
        lines = [line for folder in folders if is_at_work for line in progress_lines(folder, sweep)]
        now = time.strftime("%H:%M:%S")
        print_lines(f"{now} {facts}{left}" for facts, left in lines if facts not in before)
        before = {facts for facts, _ in lines}
    return folders


def looks_at(folders: Sequence[Folder], sweep: str | None = None) -> Iterator[tuple[list[Folder], bool]]:
    """The folders as they are at each look, and whether any is still at work. After the last, none is."""
    for snapshots in waiting.follow([folder.snapshot for folder in folders], sweep):
        fresh = [replace(folder, snapshot=each) for folder, each in zip(folders, snapshots, strict=True)]
        yield fresh, any(waiting.is_at_work(snapshot, sweep) for snapshot in snapshots)
