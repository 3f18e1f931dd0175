"""Why trials fail, what to do about each cause, and when another attempt can succeed."""

from collections.abc import Sequence

from tuner.store.records import AttemptRecord

REMEDIES = {
    "gpu_memory": "Lower batch_size, raise accumulate, or add GPUs: tune resume OUT --failed --gpus N",
    "host_memory": "Ask for more memory: tune resume OUT --failed --memory 64G",
    "node": "Check the GPU and its driver with tune doctor --job, then: tune resume OUT --failed",
    "data": "Check the path and the files, then: tune resume OUT --failed --data PATH",
    "container": "Check the image and binds with tune doctor, then: tune resume OUT --failed --image FILE",
    "disk": "Free space or quota (tune clean OUT helps), then: tune resume OUT --failed",
    "no_progress": "Give it longer jobs or checkpoints, then: tune resume OUT --failed --time 24:00:00",
    "program": "Mend the program, then: tune resume OUT --failed --new-code",
}

# The other causes would fail the same way again.
RETRIES = {"node": 3, "container": 1}

# Attempts in a row that may get no further. Being killed is not the trial's fault, so it counts for less.
FRUITLESS_TURNS = 3
FRUITLESS_KILLS = 10
OWN_FAULTS = ("time limit", "hung")


def may_retry(cause: str, earlier: Sequence[AttemptRecord]) -> bool:
    """Attempts that advanced in between wipe the slate: a long trial can meet several bad nodes."""
    return sum(attempt.cause == cause for attempt in _fruitless(earlier)) < RETRIES.get(cause, 0)


def stalled(attempts: Sequence[AttemptRecord]) -> str | None:
    """Why to give up on a trial whose attempts, all ended, get nowhere."""
    fruitless = [attempt for attempt in _fruitless(attempts) if attempt.outcome != "cancelled"]
    own = [attempt for attempt in fruitless if attempt.detail.startswith(OWN_FAULTS)]
    if len(own) < FRUITLESS_TURNS and len(fruitless) < FRUITLESS_KILLS:
        return None
    last = fruitless[-1]
    return f"{len(fruitless)} attempts in a row got no further; the last: {last.detail or last.outcome}"


def _fruitless(attempts: Sequence[AttemptRecord]) -> Sequence[AttemptRecord]:
    """The attempts since the trial last advanced."""
    furthest, since = 0.0, 0
    for index, attempt in enumerate(attempts):
        if attempt.position > furthest or attempt.clean_slate:
            furthest, since = 0.0 if attempt.clean_slate else attempt.position, index + 1
    return attempts[since:]
