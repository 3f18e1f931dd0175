"""An MLflow experiment for each sweep: on MLFLOW_TRACKING_URI, or else in a database in the folder."""

import os
import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from tuner.common.errors import UserError
from tuner.common.state import OPEN, State
from tuner.report.load.results import text_of
from tuner.report.trackers.tracker import Point, Run, Tracker

_STATUS = {State.COMPLETED: "FINISHED", State.FAILED: "FAILED", State.DIVERGED: "FAILED"}
_LONGEST_VALUE = 6000


class MLflow(Tracker):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._uri = self.address or f"sqlite:///{folder / 'mlflow.db'}"
        self._client = MlflowClient(self._uri)

    @property
    def address(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI", "")

    def add(self, run: Run, handle: str | None, points: Sequence[Point]) -> str:
        now = int(1000 * time.time())
        metrics = [
            Metric(_name(key), value, now, step) for step, numbers in points for key, value in numbers.items()
        ]
        params = [Param(_name(key), text_of(value)[:_LONGEST_VALUE]) for key, value in run.params.items()]
        try:
            run_id = (
                handle or self._client.create_run(self._experiment(run.group), run_name=run.name).info.run_id
            )
            self._client.log_batch(
                run_id, metrics, [] if handle else params, [RunTag("tune.state", str(run.state))]
            )
            if run.state not in OPEN:
                self._client.set_terminated(run_id, _STATUS.get(run.state, "KILLED"))
        except MlflowException as error:
            raise UserError(f"MLflow: {error.message}") from None
        return run_id

    def _experiment(self, name: str) -> str:
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        return self._client.create_experiment(
            name, None if self.address else (self.folder / "artifacts").as_uri()
        )

    def discard(self, handle: str) -> None:
        self._client.delete_run(handle)

    @property
    def how_to_look(self) -> str:
        return (
            "your MLflow server"
            if self.address
            else f"mlflow ui --backend-store-uri {shlex.quote(self._uri)}"
        )


def _name(key: str) -> str:
    """A key as MLflow accepts it: with few signs, and nothing that could be a path out of its folder."""
    return re.sub(r"[^\w./ -]|^[./]|/$|/[./]|\.\.", "_", key)[:250]


TRACKER = MLflow
