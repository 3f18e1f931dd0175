"""How far a long piece of work is: a bar on a terminal, and in a job's log a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tuner.cli.views.text import note
from tuner.common.wording import spell_bytes

SECONDS_BETWEEN_LINES = 10


@contextmanager
def meter(verb: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """A progress bar. It yields a function that takes how many more `unit`, such as `images`, are done."""

    if sys.stderr.isatty():
        from rich import console, progress

        columns = [*progress.Progress.get_default_columns()]
        if unit == "bytes":
            columns += [progress.DownloadColumn(), progress.TransferSpeedColumn()]
        else:
            columns += [progress.MofNCompleteColumn()]
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task(verb, total=total)
            yield lambda more: bar.advance(task, more)
        return
    spell, ending = (spell_bytes, "") if unit == "bytes" else ("{:,}".format, f" {unit}")
    done, last_line = 0, time.monotonic()

    def advance(more: int) -> None:
        nonlocal done, last_line
        done += more
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            note(f"{verb}: {spell(done)} of {spell(total)}{ending}")
            last_line = time.monotonic()

    yield advance
