"""What can be wrong with a dataset, and with one image in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuner.errors import UserError

DOWNLOAD, REPACK = "download the dataset again", "copy or pack the dataset again"


class DataError(UserError):
    """A dataset that cannot be used as it is."""


class BrokenImage(Exception):
    """One file that is no image. It is named and skipped; the run goes on."""


@contextmanager
def explaining_os_errors(where: object, what: str, fix: str = "check its permissions") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{where}: {what} ({error.strerror}); {fix}") from None


def some_of(names: list[str], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
