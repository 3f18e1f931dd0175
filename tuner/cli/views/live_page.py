"""`tune report --watch`. An open page loads a small script that lies beside it, so no port is needed."""

import time
from collections.abc import Callable
from pathlib import Path

from tuner.cli.views.files import write_file
from tuner.cli.views.text import note
from tuner.cli.views.watch import looks_at
from tuner.common.errors import UserError
from tuner.report.analysis.findings import Finding, findings
from tuner.report.load.folders import Folder, short_path
from tuner.report.render.html import page, update, view_of
from tuner.report.standings.standings import Standings

LEAST_PAUSE = 3  # seconds
IDLE_SHARE = 5  # it rests this many times as long as it worked: a login node is everyone's
GRACE = 10  # seconds that an update may be late by, beyond twice the last gap


def keep_current(
    output: Path, folders: list[Folder], standings_of: Callable[[list[Folder]], Standings]
) -> tuple[Standings, list[Finding]]:
    """Rewrite the page until the work is done or the user interrupts. Returns what it shows in the end."""
    if output.exists() and not output.is_file():
        raise UserError(f"{output}: --watch writes its page again and again; name a file with --output")
    feed = output.with_name(f"{output.name}.js")

    def write(folders: list[Folder], last_gap: float | None) -> tuple[Standings, list[Finding]]:
        """Write the page once. Without `last_gap`, it says that the watching has ended."""
        began, standings = time.monotonic(), standings_of(folders)
        found = findings(standings)
        view = view_of(standings, found) | {"feed": feed.name}
        if last_gap is not None:
            view["next_within"] = GRACE + 2 * max(last_gap, (IDLE_SHARE + 1) * (time.monotonic() - began))
        write_file(feed, update(view))
        write_file(output, page(view))
        return standings, found

    is_first, due, began = True, 0.0, time.monotonic()
    try:
        for folders, is_at_work in looks_at(folders):  # noqa: B020, PLR1704
            if is_at_work and time.monotonic() >= due:
                before, began = began, time.monotonic()
                write(folders, began - before)
                due = time.monotonic() + max(LEAST_PAUSE, IDLE_SHARE * (time.monotonic() - began))
                if is_first:
                    print(short_path(output), flush=True)
                    note("Open it in a browser; it stays current. Ctrl-C stops that, and not the sweep.")
                is_first = False
    finally:
        shown = write(folders, None)
    if is_first:
        print(short_path(output))
    note("No sweep is at work, so the page is final.")
    return shown
