"""Finding a trial's logs, and following them from one job into the next."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import UserError
from tuner.space.names import spell
from tuner.store.records import Snapshot, TrialRecord
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import Trial

BYTES_PER_LINE = 2000  # enough to find the last lines without reading a log of gigabytes


def choose_trial(snapshot: Snapshot, wanted: str | None) -> TrialRecord | None:
    """Without a wish: one that is running, else one that failed, else the last to have started."""
    started = [trial for trial in snapshot.trials if trial.attempts]
    if wanted is None:
        urgency = {"running": 2, "failed": 1}
        return max(reversed(started), key=lambda trial: urgency.get(trial.state, 0), default=None)
    exact = [
        trial
        for trial in snapshot.trials
        if wanted in (trial.config, trial.id, trial.owner and trial.owner.job)
    ]
    matches = exact or [trial for trial in snapshot.trials if wanted in trial.id or _has(trial, wanted)]
    matches = [trial for trial in matches if trial.state == "running" and exact] or matches
    if len(matches) != 1:
        listing = "".join(f"\n  {trial.id}" for trial in (matches or started)[:8])
        problem = f"{len(matches)} trials match" if matches else "no trial matches"
        raise UserError(f"{snapshot.folder}: {problem} {wanted!r}; name one such as:{listing}")
    return matches[0]


def _has(trial: TrialRecord, wanted: str) -> bool:
    """For `lr_value=0.1,momentum=0`."""
    pairs = [part.partition("=") for part in wanted.split(",")]
    return all(key in trial.params and spell(trial.params[key]) == value for key, _, value in pairs)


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
        attempts = Trial(self.folder / self.trial.id).attempts() if self.trial else []
        if attempts and attempts[-1].outcome not in ("interrupted", "paused"):
            return attempts[-1].outcome == "running"
        return not all(sweep.ending(sweep.latest_number())[0] for sweep in SweepFolder.all_in(self.folder))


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
