"""The files through which a worker and a trial's program talk."""

from dataclasses import dataclass
from pathlib import Path

DATA_MARK = "\0data\0"  # stands for the data's path in an argument, until a node knows where its copy is


@dataclass(frozen=True)
class TrialFiles:
    params: Path
    metrics: Path
    checkpoints: Path
    stop: Path
    output: Path
    progress: Path

    def variables(self) -> dict[str, str]:
        return {
            "TUNE_PARAMS": str(self.params),
            "TUNE_METRICS": str(self.metrics),
            "TUNE_CHECKPOINT_DIR": str(self.checkpoints),
            "TUNE_STOP_FILE": str(self.stop),
            "TUNE_OUTPUT_DIR": str(self.output),
            "TUNE_PROGRESS": str(self.progress),
        }
