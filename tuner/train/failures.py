"""How the trainer ends when the fault is not its own. The worker tells causes apart by these lines."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from tuner.errors import UserError
from tuner.train.data.errors import DataError


class Failure(NamedTuple):
    message: str
    status: int


def explain(error: UserError | OSError) -> Failure:
    if isinstance(error, OSError):
        return Failure(f"OSError: {error}", 1)
    return Failure(f"Data error: {error}" if isinstance(error, DataError) else str(error), 2)


def exit_status(command: Callable[[], int]) -> int:
    try:
        return command()
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.errno is None:
            raise  # not the system's, so its traceback is needed
        failure = explain(error)
        print(failure.message, file=sys.stderr, flush=True)
        return failure.status
