"""Whether a sweep's program is known to continue after a pause. One trial, the probe, finds that out."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress

from tuner.common.files import names_in, publish_folder, read_json
from tuner.programs.command.received import Spelling
from tuner.programs.pausing.continuation import Finding
from tuner.store.paths import numbered
from tuner.store.sweeps.folder import SweepFolder, Version

_PROBE, _FILE = "probe-", "says.json"


class Continuing:
    """The answer for one sweep. It is found out anew when the code, command or `program` changes."""

    def __init__(self, folder: SweepFolder, version: Version) -> None:
        what_runs = repr((version.code, version.program.as_entry())).encode()
        self._folder = folder.path / "continuing" / hashlib.sha256(what_runs).hexdigest()[:8]
        self._may_pause = version.sweep.program.pauses
        self._is_trainer = version.program.trainer is not None

    def known(self) -> Finding | None:
        """None until a trial has shown it. One failure to continue outweighs any success."""
        if not self._may_pause:
            return Finding(False, "program.pauses is false")
        names = ["yes"] if self._is_trainer else names_in(self._folder)
        if "no" in names:
            return Finding(False, read_json(self._folder / "no" / _FILE))
        return Finding(True) if "yes" in names else None

    def record(self, finding: Finding) -> None:
        name = "yes" if finding.continues else "no"
        if name not in names_in(self._folder):
            self._publish(name, finding.why_not)

    def seed_spelling(self) -> Spelling | None:
        """How an earlier trial's parser takes a seed; empty if it takes none. None if none was seen."""
        return read_json(self._folder / "seed" / _FILE)

    def record_seed_spelling(self, spelling: Spelling | None) -> None:
        if spelling is not None and "seed" not in names_in(self._folder):
            self._publish("seed", spelling)

    def elect(self, trial_id: str, running: Collection[str]) -> bool:
        """Whether this trial is the probe. It becomes that, unless one of the `running` is."""
        last = max(numbered(self._folder, _PROBE), default=0)
        probe = read_json(self._folder / f"{_PROBE}{last}" / _FILE) if last else None
        return probe == trial_id or (probe not in running and self._publish(f"{_PROBE}{last + 1}", trial_id))

    def _publish(self, name: str, text: Spelling) -> bool:
        with suppress(OSError):  # it is then found out again
            return publish_folder(self._folder / name, {_FILE: json.dumps(text) + "\n"})
        return False
