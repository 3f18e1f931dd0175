"""Finding a trial's logs, and following them from one job into the next."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import Outcome, State
from tuner.remote.pulling import refresh
from tuner.report.load.folders import open_for_trial
from tuner.report.standings.lookup import find_trial
from tuner.report.standings.standings import Options, Standings
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.trial import Trial

BYTES_PER_LINE = 2000  # enough to find the last lines without reading a log of gigabytes


def choose_trial(folder: Path, wanted: str | None, where: Sequence[str]) -> TrialRecord | None:
    """The trial whose log is wanted. By default one that runs, else one that failed, else the latest."""
    standings = Standings(open_for_trial(folder, wanted), Options(where=where))
    chosen = standings.chosen
    if where and not chosen:
        raise UserError(standings.why_empty)
    in_job = [each for each in chosen if each.record.owner and each.record.owner.job == wanted]
    if wanted and not in_job:
        return find_trial(standings, wanted).record
    started = [each.record for each in in_job or chosen if each.record.attempts]
    urgency = {State.RUNNING: 2, State.FAILED: 1}
    return max(reversed(started), key=lambda trial: urgency.get(trial.state, 0), default=None)


@dataclass(frozen=True)
class Source:
    folder: Path
    trial: TrialRecord | None  # None: the workers

    def files(self) -> list[Path]:
        if self.trial:
            return Trial(self.folder / self.trial.id).log_files()
        paths = [path for sweep in SweepFolder.all_in(self.folder) for path in sweep.logs.glob("*.log")]
        return sorted(paths, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])

    def goes_on(self) -> bool:
        refresh(self.folder)
        attempts = Trial(self.folder / self.trial.id).attempts() if self.trial else []
        if attempts and attempts[-1].outcome not in (Outcome.INTERRUPTED, Outcome.PAUSED):
            return attempts[-1].outcome == Outcome.RUNNING
        return not all(sweep.ending() for sweep in SweepFolder.all_in(self.folder))


def pieces(
    files: Callable[[], Sequence[Path]], lines: int, goes_on: Callable[[], bool]
) -> Iterator[tuple[Path, str]]:
    """The last lines of each file, and then what is added to any, while `goes_on`."""
    read_to: dict[Path, int] = {}
    for path in files():
        size = path.stat().st_size
        tail = _read(path, max(0, size - lines * BYTES_PER_LINE), size).splitlines(keepends=True)[-lines:]
        read_to[path] = size
        if tail:
            yield path, "".join(tail)
    following = goes_on()
    while following:
        time.sleep(1)
        following = goes_on()  # asked first, so that the last words are still shown
        for path in files():
            start, size = read_to.get(path, 0), path.stat().st_size
            if size > start:
                read_to[path] = size
                yield path, _read(path, start, size)


def _read(path: Path, start: int, end: int) -> str:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(end - start).decode(errors="replace")
