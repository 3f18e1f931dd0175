"""A program that appends to $TUNE_METRICS itself."""

import os

from tuner.programs.sources.source import MetricSource


class Direct(MetricSource):
    _size = -1

    def poll(self) -> bool:
        try:
            # Opening, unlike stat, makes NFS look for what another node wrote.
            with self.files.metrics.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
        except OSError:
            return False
        has_changed, self._size = size != self._size, size
        return has_changed
