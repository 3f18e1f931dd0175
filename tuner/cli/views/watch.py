"""Live progress, until the work is done."""

import sys
import time
from collections.abc import Callable, Iterator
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
    follow([opened], sweep, lambda: status_lines(opened, sweep=sweep))
    # A ranking usually follows, so the trials are not listed twice.
    print_lines(status_lines(opened, sweep=sweep, with_trials=False))
    return opened.snapshot


def follow(folders: list[Folder], sweep: str | None, view: Callable[[], list[str]]) -> None:
    """On a terminal `view` is redrawn in place; a pipe gets a line for each change."""
    console = Console()
    if sys.stdout.isatty() and not console.is_dumb_terminal:
        try:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                for _ in _while_active(folders, sweep):
                    live.update(Text.from_ansi("\n".join(view()[: console.height])), refresh=True)
        except KeyboardInterrupt:
            print_lines(view())  # what was on the screen stays there
            raise
        return
    before: set[str] = set()
    for _ in _while_active(folders, sweep):
        lines = [line for folder in folders for line in progress_lines(folder, sweep)]
        now = time.strftime("%H:%M:%S")
        print_lines(f"{now} {facts}{left}" for facts, left in lines if facts not in before)
        before = {facts for facts, _ in lines}


def _while_active(folders: list[Folder], sweep: str | None) -> Iterator[None]:
    """Yields for each look, having brought the folders up to date."""
    for snapshots in waiting.follow([folder.snapshot for folder in folders], sweep):
        for folder, snapshot in zip(folders, snapshots, strict=True):
            folder.snapshot = snapshot
        if any(waiting.is_at_work(snapshot, sweep) for snapshot in snapshots):
            yield
