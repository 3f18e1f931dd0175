"""The one error that is the user's to mend. Any other exception is our bug."""

from __future__ import annotations  # tuner.client brings this module into images with an older Python

from collections.abc import Iterable


class UserError(Exception):
    """A user's mistake, whose message says where, what and how to fix it. The command line exits 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?` for the nearest known word, or nothing when none is near."""
    from difflib import get_close_matches

    by_lowercase = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lowercase, n=1)
    return f"; did you mean {by_lowercase[nearest[0]]}?" if nearest else ""
