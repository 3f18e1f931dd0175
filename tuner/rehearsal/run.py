"""One run of a rehearsal, as seen from outside: what it printed, reported, received and wrote."""

import re
import shlex
import time
from itertools import groupby
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import Outcome
from tuner.common.wording import spell_bytes
from tuner.metrics.discovery.choice import find_numbers
from tuner.metrics.discovery.lines import Log
from tuner.metrics.discovery.series import Series
from tuner.metrics.files import records_of
from tuner.metrics.records import flattened, number_in
from tuner.metrics.sources.printed import plain_text
from tuner.programs.command.received import Received
from tuner.programs.program import Runtime
from tuner.space.sweep import Params
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.attempt import Attempt
from tuner.store.trials.trial import Trial, TrialSpec, read_trial
from tuner.worker.attempts.diagnosis import log_tail
from tuner.workspace.manifest import Manifest
from tuner.workspace.trial_files import DATA_MARK
from tuner.workspace.working_folder import WorkingFolder

MOST_OUTPUT = 100 * 10**6  # bytes


class Run:
    def __init__(self, out: Path, spec: TrialSpec, version: Version, manifest: Manifest | None) -> None:
        self.spec, self.version, self.trial = spec, version, Trial(out / spec.id)
        self.manifest = manifest or Manifest(version.project)
        self.work = WorkingFolder(self.trial.folder, self.manifest.working_name).path
        self.record: TrialRecord = read_trial(out, spec, version.sweep)
        self.seconds = 0.0  # since its first attempt began
        self.timeline: list[tuple[float, float]] = []  # seconds and progress, whenever that grew
        self.was_stopped = False  # by the rehearsal
        self._began: float | None = None
        self._logs: dict[Path, Log] = {}
        self._numbers: list[Series] | None = None
        self.files = Attempt(self.trial.folder, 1).files(self.work)

    @property
    def params(self) -> Params:
        return self.spec.params

    @property
    def has_begun(self) -> bool:
        return self.record.attempts > 0

    @property
    def has_ended(self) -> bool:
        """Whether the run is over. An interrupted attempt is followed by another, but a failed one is not."""
        is_going = self.record.outcome in (None, Outcome.RUNNING, Outcome.INTERRUPTED)
        return not is_going or (self.was_stopped and self.record.outcome != Outcome.RUNNING)

    @property
    def is_complete(self) -> bool:
        return self.record.outcome == Outcome.COMPLETED

    @property
    def has_failed(self) -> bool:
        return self.record.outcome == Outcome.FAILED

    @property
    def arguments(self) -> str:
        """The command line of its first attempt, with the trial's own folders by their short names."""
        version, code = self.version, SweepFolder.named(self.trial.out, self.version.sweep.name).code(1)
        runtime = Runtime("python", code, Path(version.project), version.data, False, self.files)
        line = " ".join(
            shlex.quote(word.replace(DATA_MARK, version.data or "")) if "\0\0" not in word else f'"{word}"'
            for word in version.program.arguments(self.params, runtime)
        )
        for name, folder in self.files.placeholders.items():
            line = line.replace(str(folder), f"{{{name}}}")
        return re.sub(r"\0(\w+)\0\0", r"${\1}", line.replace(f"{self.work}/", ""))

    def look(self) -> None:
        self.record, self._numbers = read_trial(self.trial.out, self.spec, self.version.sweep), None
        if not self.has_begun:
            return
        self._began = self._began or time.monotonic()
        self.seconds = self.record.seconds if self.has_ended else time.monotonic() - self._began
        if (size := sum(path.stat().st_size for path in self.trial.log_files())) > MOST_OUTPUT:
            raise UserError(
                f"The program printed {spell_bytes(size)} in {self.seconds:.0f} s, and a sweep would keep "
                "that for every trial; have it print less"
            )

    def note_progress(self, progress: float) -> None:
        if progress > (self.timeline[-1][1] if self.timeline else 0):
            self.timeline.append((self.seconds, progress))

    @property
    def printed(self) -> list[str]:
        for path in self.trial.log_files():
            self._logs.setdefault(path, Log(path)).read(is_final=self.has_ended)
        return [line for log in reversed(self._logs.values()) for line in log.lines]

    def last_lines(self, count: int = 12) -> list[str]:
        """The last lines of the run's output, and then of its errors."""
        lines = [line for path in self.trial.log_files()[-2:] for line in log_tail(path, 0)[-count:]]
        lines = [line for line in lines if not line.startswith("Traceback (")]  # it would look like tune's
        return [plain_text(line.encode())[:300] for line in lines[-count:]]

    @property
    def numbers(self) -> list[Series]:
        """All that can be found in its output and its files, whatever the entry says."""
        if self._numbers is None:
            has_reported_itself = not self.version.program.as_entry().get("program", {}).get("metrics")
            self._numbers = find_numbers(self.files, self.printed, reported_too=has_reported_itself)
        return self._numbers

    @property
    def received(self) -> Received:
        return Received(self.files.received)

    def values(self, attempt: int = 1) -> list[float]:
        """The metric's values that this attempt reported, as the entry reads them."""
        records = records_of(Attempt(self.trial.folder, attempt).metrics_file)
        numbers = (number_in(flattened(record), self.version.sweep.search.metric) for record in records)
        return [number for number in numbers if number is not None]


def without_repeats(values: list[float]) -> list[float]:
    """The values, where one that is printed twice, as in a bar and at its end, counts once."""
    return [value for value, _ in groupby(values)]
