"""Signs that a user's program did not do what its entry says, so that the ranking may mean little."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from tuner.common.state import State
from tuner.common.wording import listing
from tuner.report.load.results import Result, varying

_MOST_NOTES = 2
_ENOUGH_VALUES = 3  # one value alone may be equal by chance


def doubts(name: str, trials: Sequence[Result], *, is_metric_missing: bool) -> Iterator[str]:
    notes = Counter(trial.record.note for trial in trials if trial.record.note)
    for note, _ in notes.most_common(0 if is_metric_missing else _MOST_NOTES):
        yield f"{name}: {note}"
    done = [trial for trial in trials if trial.record.state == State.COMPLETED and trial.record.curve]
    done = [trial for trial in done if trial.program.has_working_folder]
    if idle := _changing_nothing(done):
        yield (
            f"{name}: trials that differ in {listing(idle)} reported exactly the same numbers, so their "
            f"order means nothing. Check that the program gets {'it' if len(idle) == 1 else 'them'}."
        )


def _changing_nothing(trials: Sequence[Result]) -> list[str]:
    """The keys that change no number in any pair of trials that differ in that key alone."""
    keys = varying(trials)
    by_curve: dict[Hashable, list[Result]] = {}
    for trial in trials:
        by_curve.setdefault(tuple(trial.record.curve), []).append(trial)
    if len(by_curve) == 1:
        return keys
    # Such a key differs between two trials with one curve. Most sweeps have no two of those.
    suspects = {key for alike in by_curve.values() if alike[1:] for key in varying(alike)}
    return [key for key in keys if key in suspects and _changes_nothing(key, trials)]


def _changes_nothing(key: str, trials: Sequence[Result]) -> bool:
    twins: dict[str, list[Result]] = {}
    for trial in trials:
        twins.setdefault(repr(sorted((trial.record.params | {key: None}).items())), []).append(trial)
    curves = [[tuple(trial.record.curve) for trial in group] for group in twins.values() if group[1:]]
    is_enough = sum(len(group[0]) for group in curves) >= _ENOUGH_VALUES or len(curves) > 1
    return is_enough and all(len(set(group)) == 1 for group in curves)
