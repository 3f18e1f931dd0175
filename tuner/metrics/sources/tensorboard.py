"""TensorBoard's event files. The scalars of one step make one record."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tuner.metrics.records import Row
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tail import Tail
from tuner.workspace.trial_files import TrialFiles

EVENT_FILES = "**/*tfevents*"
_LENGTH = struct.Struct("<Q4x")  # then the event, and its checksum of four bytes
# Keras and add_scalars give each split a folder, and use the same tags in all.
_SPLIT_FOLDER = re.compile(r"(?i)(.*[_-])?(train(ing)?|val(id(ation)?)?|eval|test)")


class TensorBoard(FileSource):
    def __init__(self, folder: str, files: TrialFiles) -> None:
        super().__init__(folder, files)
        self._top = Path(folder).name
        self._sizes: dict[Path, int] = {}

    @staticmethod
    def pattern_for(written: str) -> str:
        return written if "tfevents" in written else f"{written}/{EVENT_FILES}"

    def records(self, path: Path, file: IO[bytes], tail: Tail, *, is_final: bool) -> Iterator[Row]:
        size, folder = os.fstat(file.fileno()).st_size, path.parent.name
        is_growing, self._sizes[path] = self._sizes.get(path) != size, size
        prefix = f"{folder}/" if folder != self._top and _SPLIT_FOLDER.fullmatch(folder) else ""
        record: Row = {}
        start = end = tail.offset
        for step, scalars, after in events_in(file, tail.offset, size):
            if record and scalars and step != record["step"]:
                yield record
                record, start = {}, end
            if scalars:
                record |= {prefix + tag: value for tag, value in scalars.items()} | {"step": step}
            end = after
        if record and is_growing and not is_final:
            end = start  # more of this step may follow, such as its epoch
        elif record:
            yield record
        tail.move_to(file, end)


def events_in(file: IO[bytes], offset: int, size: int) -> Iterator[tuple[int, dict[str, float], int]]:
    """Each whole event's step and scalars, and the offset after it."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray

    while offset + _LENGTH.size <= size:
        file.seek(offset)
        [length] = _LENGTH.unpack(file.read(_LENGTH.size))
        offset += _LENGTH.size + length + 4
        if offset > size:
            return
        try:
            event = Event.FromString(file.read(length))
        except DecodeError:
            continue
        scalars = {}
        for value in event.summary.value:
            if value.HasField("simple_value"):
                scalars[value.tag] = float(f"{value.simple_value:.7g}")  # the digits of a float32
            elif value.metadata.plugin_data.plugin_name == "scalars":
                scalars[value.tag] = float(f"{make_ndarray(value.tensor).item():.7g}")
        yield event.step, scalars, offset
