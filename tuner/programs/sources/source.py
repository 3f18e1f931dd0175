"""The interface of a metric source."""

from abc import ABC, abstractmethod

from tuner.programs.files import TrialFiles


class MetricSource(ABC):
    """Whatever a program writes, the rest of tune reads only the attempt's metrics file."""

    def __init__(self, files: TrialFiles) -> None:
        self.files = files

    @abstractmethod
    def poll(self) -> bool:
        """Bring the metrics file up to date. True when it has changed since the last call."""
