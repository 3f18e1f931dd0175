"""The record of a sweep's jobs. An intent is written before submitting, so no job runs unknown."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from tuner.common.files import names_in, publish_folder, read_json, write_json
from tuner.store.paths import numbered
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version


@dataclass(frozen=True)
class Submission:
    number: int
    version: int
    workers: int
    after: list[str] = field(default_factory=list)  # the arrays that it waits for
    by: Owner | None = None  # None: the user's own command
    attempts: int = 0  # made in the sweep so far; shows jobs that come and go without working
    token: str = field(default_factory=lambda: f"tune-{os.urandom(6).hex()}")  # the job's comment
    made: float = field(default_factory=time.time)
    job: str | None = None  # the array's id; empty when refused; None while that is not known
    choice: int = 0  # which of the request's types of GPU
    min_time: int = 0  # seconds; 0 where it asked for its whole time
    memory: int = 0  # MB, where it asked for more than its script says
    partition: str = ""  # the one that it went to, where Slurm refused the list
    refused: str = ""  # what Slurm would not take it with


class Submissions:
    def __init__(self, sweep: SweepFolder) -> None:
        self.sweep = sweep
        self.folder = sweep.path / "jobs"
        self._known: dict[int, Submission] = {}
        self._owners: dict[int, str] = {}
        self._versions: dict[int, Version] = {}

    def read(self) -> list[Submission]:
        for number in numbered(self.folder):
            if number not in self._known or self._known[number].job is None:
                folder = self.folder / str(number)
                stored = read_json(folder / "intent.json")
                stored |= read_json(folder / "result.json") if "result.json" in names_in(folder) else {}
                if self._is_the_originals(stored["version"]):
                    stored |= {"job": "", "token": "none", "by": None}
                self._known[number] = msgspec.convert(stored, Submission)
        return [self._known[number] for number in sorted(self._known)]

    def users(self) -> set[str]:
        """Who submitted, by the owners of the records. A colleague may resume a sweep."""
        for number in self._known.keys() - self._owners.keys():
            with suppress(KeyError):  # a copy from another machine
                self._owners[number] = (self.folder / str(number)).owner()
        return set(self._owners.values())

    def starting_folder(self, submission: Submission) -> Path:
        """The job's working folder. Named after the token, it finds the job where comments are replaced."""
        folder = self.folder / str(submission.number) / submission.token
        folder.mkdir(exist_ok=True)
        return folder

    def cluster_of(self, submission: Submission) -> str:
        return self._version(submission.version).request.cluster

    def _version(self, number: int) -> Version:
        if number not in self._versions:
            self._versions[number] = self.sweep.version(number)
        return self._versions[number]

    def _is_the_originals(self, version: int) -> bool:
        """True in a copied run folder, which must neither count on nor cancel the original's jobs."""
        try:
            return not Path(self._version(version).place or self.sweep.path).samefile(self.sweep.path)
        except OSError:
            return False

    def intend(self, submission: Submission) -> bool:
        """Record a job before it is submitted. False if someone else has done so since the last read."""
        folder = self.folder / str(submission.number)
        return publish_folder(folder, {"intent.json": json.dumps(asdict(submission)) + "\n"})

    def settle(self, submission: Submission, job: str, by: Owner | None = None) -> None:
        """Record Slurm's answer, and what the job asked for in the end."""
        result = {"job": job} | ({"by": asdict(by)} if by else {})
        result |= {key: getattr(submission, key) for key in ("min_time", "memory", "partition", "refused")}
        write_json(self.folder / str(submission.number) / "result.json", result)
