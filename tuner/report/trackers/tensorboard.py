"""A folder of event files for each trial, with its values for the HParams tab."""

import shlex
import shutil
import time
from collections.abc import Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata, plugin_data_pb2
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from tuner.report.load.results import text_of
from tuner.report.trackers.tracker import Point, Run, Tracker
from tuner.search.domain import is_number
from tuner.space.spelling import escape


class TensorBoard(Tracker):
    def add(self, run: Run, handle: str | None, points: Sequence[Point]) -> str:
        folder = handle or f"{escape(run.group)}/{run.key}"
        writer = EventFileWriter(str(self.folder / folder))
        if handle is None:
            writer.add_event(Event(wall_time=time.time(), summary=_values(run)))
        for step, numbers in points:
            values = [Summary.Value(tag=key, simple_value=value) for key, value in numbers.items()]
            writer.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
        writer.close()
        return folder

    def discard(self, handle: str) -> None:
        shutil.rmtree(self.folder / handle, ignore_errors=True)

    @property
    def how_to_look(self) -> str:
        return f"tensorboard --logdir {shlex.quote(str(self.folder))}"


def _values(run: Run) -> Summary:
    """The run's values for the HParams tab. The library's own helper for this needs TensorFlow."""
    start = plugin_data_pb2.SessionStartInfo(group_name=run.name)
    for key, value in run.params.items():
        if is_number(value):
            start.hparams[key].number_value = value
        else:
            start.hparams[key].string_value = text_of(value)
    described = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(session_start_info=start))
    return Summary(
        value=[
            Summary.Value(
                tag=metadata.SESSION_START_INFO_TAG, metadata=described, tensor=metadata.NULL_TENSOR
            )
        ]
    )


TRACKER = TensorBoard
