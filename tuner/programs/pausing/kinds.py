"""Which way of pausing an attempt gets."""

from tuner.programs.pausing.pauser import Pauser
from tuner.programs.pausing.stop_file import StopFile, TrainerStopFile
from tuner.programs.pausing.unpausable import Unpausable
from tuner.programs.pausing.watched import WatchedCheckpoint
from tuner.programs.program import Program


def pauser_for(program: Program, continues: bool | None) -> type[Pauser]:
    """The way to pause a program. `continues` is what the sweep knows; until then the stop file is tried."""
    if program.trainer:
        return TrainerStopFile
    if program.sweep.program.checkpoint:
        return WatchedCheckpoint  # even where a search cannot pause it, a time limit must spare its saves
    return Unpausable if continues is False else StopFile
