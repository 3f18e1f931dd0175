"""The user's jobs as the controller last told them, and which workers that shows to be dead."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress

from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.commands import Phase
from tuner.store.records import Owner


class Queue:
    """Asks Slurm as seldom as it can."""

    def __init__(self, poll_seconds: float) -> None:
        self.poll_seconds = poll_seconds
        self.site: str | None = None  # this cluster's name, once that is known
        self.asked_at = -math.inf
        self.refusal: slurm.SlurmError | None = None  # of the last question
        self._jobs: dict[str, slurm.Job] | None = None
        self._dead: set[Owner] = set()

    def jobs(self, *, fresh: bool = False) -> dict[str, slurm.Job] | None:
        """None while the controller does not answer."""
        if fresh or time.monotonic() - self.asked_at >= self.poll_seconds:
            try:
                self._jobs, self.refusal = slurm.queue(), None
            except slurm.SlurmError as error:
                self._jobs, self.refusal = None, error
            self.asked_at = time.monotonic()
        return self._jobs

    def dead_among(self, owners: Iterable[Owner]) -> set[Owner]:
        """The owners must have been read from their claims before this call."""
        owners = set(owners)

        in_slurm = [owner for owner in owners - self._dead if self.can_ask_about(owner)]
        if in_slurm:
            asked_before = self.asked_at
            gone = self._gone(in_slurm, self.jobs())
            # An answer from before a claim was made cannot know its job.
            if gone and self.asked_at == asked_before:
                gone = self._gone(in_slurm, self.jobs(fresh=True))
            if gone and self.site is None:  # another cluster's jobs are missing from this queue too
                with suppress(slurm.SlurmError):
                    self.site = slurm.configuration().get("ClusterName")
            self._dead |= set(filter(self.can_ask_about, gone))
        return owners & self._dead

    def can_ask_about(self, owner: Owner) -> bool:
        return owner.user == slurm.user_name() and self.site in (None, owner.site)

    @staticmethod
    def _gone(owners: Iterable[Owner], jobs: dict[str, slurm.Job] | None) -> set[Owner]:
        if jobs is None:
            return set()
        return {
            owner
            for owner in owners
            if (job := jobs.get(owner.job)) is None
            or job.phase in (Phase.WAITING, Phase.ENDED)
            or job.restarts > owner.life
        }
