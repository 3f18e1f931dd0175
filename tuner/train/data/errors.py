"""What can be wrong with a dataset, and with one image in it."""

from tuner.errors import UserError


class DataError(UserError):
    """A dataset that cannot be used as it is."""


class BrokenImage(Exception):
    """One file that is no image. It is named and skipped; the run goes on."""


def some_of(names: list[str], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
