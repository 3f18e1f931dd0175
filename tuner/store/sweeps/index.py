"""A sweep's index: what its workers last read of each trial, so that a look costs what has changed.

It is derived, and may be stale or lost. A worker that acts on a stale record loses its claim and reads the
trial itself; whoever needs the truth checks the records that can still change (`reading.py`).

Each post is a small file that never changes. Whoever finds eight of one level merges them into one of the
next, so that there are never many. Two that do so at once only leave a duplicate.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from tuner.common.files import names_in, read_bytes, replacing
from tuner.common.state import Outcome
from tuner.space.sweep import Sweep
from tuner.store.records import TrialRecord

FOLDER = "index"
_FORMAT = 5  # raise it when a record gains a field; another format's files are then not read
_MERGED_AT = 8

Stamp = tuple[float, int, bool, int, float]


class _Post(msgspec.Struct, array_like=True, gc=False):
    stamp: Stamp
    proposal: int  # its number, where the search proposed it
    record: msgspec.Raw  # decoded only if it is the newest


_Segment = dict[str, _Post]
_segments, _records = msgspec.msgpack.Decoder(_Segment), msgspec.msgpack.Decoder(TrialRecord)


def stamp_of(record: TrialRecord) -> Stamp:
    """A key that sorts two records of one trial by age, even if its folder was deleted and rerun."""
    has_ended = record.outcome not in (None, Outcome.RUNNING)
    afterthoughts = record.retry + bool(record.mark) + (has_ended and not record.checkpoint_bytes)
    return record.first_started, record.attempts, has_ended, afterthoughts, record.seconds


class Index:
    def __init__(self, sweep_folder: Path, sweep: Sweep) -> None:
        """A record holds the numbers that one search goes by, so another metric has another index."""
        read_as = repr((_FORMAT, sweep.search.metric, sweep.search.numbers)).encode()
        self._folder = sweep_folder / FOLDER / hashlib.sha256(read_as).hexdigest()[:8]
        self._segments: dict[str, _Segment] = {}
        self.is_broken = False  # the last post could not be written, so the others' may be missing too
        self.stamps: dict[str, Stamp] = {}
        self.proposals: dict[int, str] = {}  # ids, by number

    def news(self) -> dict[str, TrialRecord]:
        """The records that are newer than at the last call."""
        newest: _Segment = {}
        for _ in range(3):
            names = [name for name in self._names() if name[0].isdecimal()]
            self._segments = {name: self._segments[name] for name in names if name in self._segments}
            unread = [self._read(name) for name in names if name not in self._segments]
            _keep_newest(newest, filter(None, unread))
            if None not in unread:
                break  # otherwise some were merged meanwhile
        found = {}
        for trial, post in newest.items():
            if post.proposal:
                self.proposals[post.proposal] = trial
            if trial not in self.stamps or post.stamp > self.stamps[trial]:
                with suppress(msgspec.MsgspecError):
                    found[trial], self.stamps[trial] = _records.decode(post.record), post.stamp
        return found

    def post(self, records: Iterable[TrialRecord], proposals: dict[str, int]) -> None:
        """Write the records that are newer than those in the index."""
        segment = {}
        for record in records:
            stamp = stamp_of(record)
            if record.id not in self.stamps or stamp > self.stamps[record.id]:
                with suppress(UnicodeError, OverflowError):  # such a trial is always read from its files
                    encoded = msgspec.Raw(msgspec.msgpack.encode(record))
                    segment[record.id] = _Post(stamp, proposals.get(record.id, 0), encoded)
        if segment and self._write(segment, (len(segment).bit_length() - 1) // 3):
            self.stamps |= {trial: post.stamp for trial, post in segment.items()}

    def merge(self) -> None:
        """Merge small index files into larger ones, of those that the last `news` found."""
        for level in range(10):
            names = [name for name in self._segments if name.startswith(f"{level}-")]
            if len(names) >= _MERGED_AT:
                merged: _Segment = {}
                _keep_newest(merged, (self._segments[name] for name in names))
                for name in names if self._write(merged, min(level + 1, 9)) else ():
                    del self._segments[name]
                    with suppress(OSError):
                        (self._folder / name).unlink()

    def _names(self) -> list[str]:
        with suppress(OSError):
            return names_in(self._folder)
        return []

    def _read(self, name: str) -> _Segment | None:
        try:
            content = read_bytes(self._folder / name)
            if content is None:
                return None
            self._segments[name] = _segments.decode(content)
        except (OSError, msgspec.MsgspecError):  # it was not flushed before its node died
            self._segments[name] = {}
        return self._segments[name]

    def _write(self, segment: _Segment, level: int) -> bool:
        name = f"{level}-{os.urandom(8).hex()}"
        try:
            if not self._segments:
                self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / name, durable=False) as file:
                file.write(msgspec.msgpack.encode(segment))
        except OSError:
            self.is_broken = True
            return False
        self.is_broken = False
        self._segments[name] = segment
        return True


def _keep_newest(kept: _Segment, segments: Iterable[_Segment]) -> None:
    for segment in segments:
        for trial, post in segment.items():
            if (other := kept.get(trial)) is None:
                kept[trial] = post
            elif post.stamp > other.stamp:
                kept[trial] = _Post(post.stamp, post.proposal or other.proposal, post.record)
