"""`tune report --watch`. An open page loads a small script that lies beside it, so no port is needed."""

import time
from collections.abc import Callable
from pathlib import Path

from tuner.cli.views.files import write_file
from tuner.cli.views.text import note
from tuner.common.errors import UserError
from tuner.control import waiting
from tuner.report.load.folders import Folder, short_path
from tuner.report.render.html import Contents, page, update, view_of

LEAST_PAUSE = 3  # seconds
IDLE_SHARE = 5  # it rests this many times as long as it worked: a login node is everyone's


def keep_current(output: Path, folders: list[Folder], look: Callable[[], Contents]) -> Contents:
    """Until the work is done or the user interrupts. Returns what the page shows in the end."""
    if output.exists() and not output.is_file():
        raise UserError(f"{output}: --watch writes its page again and again; name a file with --output")
    feed = output.with_name(f"{output.name}.js")

    def write(*, is_live: bool) -> Contents:
        contents = look()
        view = view_of(contents) | {"feed": feed.name if is_live else None}
        write_file(feed, update(view))
        write_file(output, page(view))
        return contents

    is_first, due = True, 0.0
    try:
        for snapshots in waiting.follow([folder.snapshot for folder in folders]):
            for folder, snapshot in zip(folders, snapshots, strict=True):
                folder.snapshot = snapshot
            if time.monotonic() >= due and any(map(waiting.is_at_work, snapshots)):
                began = time.monotonic()
                write(is_live=True)
                due = time.monotonic() + max(LEAST_PAUSE, IDLE_SHARE * (time.monotonic() - began))
                if is_first:
                    print(short_path(output), flush=True)
                    note("Open it in a browser; it stays current. Ctrl-C stops that, and not the sweep.")
                is_first = False
    finally:
        contents = write(is_live=False)
    if is_first:
        print(short_path(output))
    note("No sweep is at work, so the page is final.")
    return contents
