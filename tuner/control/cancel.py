"""Stops sweeps. Running trials save first, so that `tune resume` loses nothing."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.cluster.evidence import Evidence
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.pool import Pool
from tuner.cluster.workstation import processes as workstation
from tuner.store.ledger import Ledger
from tuner.store.records import Owner
from tuner.store.sweeps import SweepFolder
from tuner.worker.supervision import CANCEL_PATIENCE


@dataclass(frozen=True)
class Cancelled:
    sweeps: int
    saved: int  # running trials that ended in good order
    killed: int
    slurm_answered: bool = True


def cancel(folders: Sequence[SweepFolder], *, now: bool, on_wait: Callable[[], None]) -> Cancelled:
    """The mark alone stops every worker, so an interrupted cancel is still a cancel."""
    folders = [folder for folder in folders if folder.ending(folder.latest_number())[0] != "finished"]
    ledgers = [Ledger(folder) for folder in folders]
    at_first = _claimed(ledgers)  # some stop within a moment of the mark
    for folder in folders:
        folder.mark(folder.latest_number(), "cancelled")
    evidence = Evidence(poll_seconds=math.inf)
    pools = [Pool(folder, evidence) for folder in folders if folder.version().profile["backend"] == "slurm"]
    for pool in pools:
        pool.dismiss(range(pool.folder.latest_number() + 1))

    left = _running(ledgers, evidence)
    deadline = time.monotonic() + (0 if now else CANCEL_PATIENCE + 10)
    if left and not now:
        on_wait()
    while left and time.monotonic() < deadline:
        time.sleep(0.3)
        left = _running(ledgers, evidence)

    saved = len(at_first.keys() - _claimed(ledgers).keys())
    answered = slurm.cancel([array for pool in pools for array in pool.crew(fresh=True).versions])
    for owner in left:
        workstation.kill(owner)
    return Cancelled(len(folders), saved, len(left), answered and not evidence.refusal)


def _claimed(ledgers: Sequence[Ledger]) -> dict[str, Owner]:
    for ledger in ledgers:
        ledger.refresh()
    trials = (trial for ledger in ledgers for trial in ledger.running())
    return {trial.id: trial.owner for trial in trials if trial.owner and trial.version}


def _running(ledgers: Sequence[Ledger], evidence: Evidence) -> list[Owner]:
    owners = list(_claimed(ledgers).values())
    dead = evidence.dead_among(owners)
    return [owner for owner in owners if owner not in dead]
