"""Weights & Biases runs. WANDB_PROJECT, WANDB_ENTITY and WANDB_MODE=offline work as they always do."""

import os
from collections.abc import Sequence

import wandb

from tuner.common.errors import UserError
from tuner.common.state import State
from tuner.report.trackers.tracker import Point, Run, Tracker


class WeightsAndBiases(Tracker):
    @property
    def address(self) -> str:
        return " ".join(
            os.environ.get(f"WANDB_{name}", "") for name in ("BASE_URL", "ENTITY", "PROJECT", "MODE")
        )

    def add(self, run: Run, handle: str | None, points: Sequence[Point]) -> str:
        # What it would gather by itself describes this machine, and not the trial's.
        settings = wandb.Settings(
            silent=True, console="off", disable_git=True, x_disable_stats=True, x_disable_meta=True
        )
        try:
            opened = wandb.init(
                id=handle or run.key,
                name=run.name,
                group=run.group,
                project=os.environ.get("WANDB_PROJECT", "tune"),
                config=run.params,
                dir=self.folder,
                resume="allow",
                settings=settings,
            )
        except wandb.Error as error:
            raise UserError(
                f"Weights & Biases: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
            ) from None
        for step, numbers in points:
            opened.log(numbers, step=step, commit=True)
        opened.summary.update({"tune/state": str(run.state), f"tune/best_{run.metric}": run.value})
        opened.finish(exit_code=int(run.state in (State.FAILED, State.DIVERGED)))
        return handle or run.key

    def discard(self, handle: str) -> None:
        """Leave the old run as it is, since its history cannot be rewritten.

        The new run gets the same name.
        """

    @property
    def how_to_look(self) -> str:
        return (
            "wandb sync, in that folder" if os.environ.get("WANDB_MODE") == "offline" else "your W&B project"
        )


TRACKER = WeightsAndBiases
