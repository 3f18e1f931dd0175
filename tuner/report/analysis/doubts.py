"""Signs that a user's program did not do what its entry says, so that the ranking may mean little."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tuner.common.state import State
from tuner.common.wording import listing
from tuner.report.load.results import Result, text_of, varying

_MOST_NOTES = 2
_ENOUGH_VALUES = 3  # one value alone may be equal by chance


def doubts(name: str, trials: Sequence[Result], *, is_metric_missing: bool) -> Iterator[str]:
    notes = Counter(trial.record.note for trial in trials if trial.record.note)
    for note, _ in notes.most_common(0 if is_metric_missing else _MOST_NOTES):
        yield f"{name}: {note}"
    done = [trial for trial in trials if trial.record.state == State.COMPLETED and trial.record.curve]
    done = [trial for trial in done if trial.program.has_working_folder]
    if idle := [key for key in varying(done) if _changes_nothing(key, done)]:
        yield (
            f"{name}: trials that differ in {listing(idle)} reported exactly the same numbers, so their "
            f"order means nothing. Check that the program gets {'it' if len(idle) == 1 else 'them'}."
        )


def _changes_nothing(key: str, trials: Sequence[Result]) -> bool:
    """In every pair of trials that differ in that key alone; or in all trials, whatever they differ in."""
    if len({tuple(trial.record.curve) for trial in trials}) == 1:
        return True
    twins: dict[str, list[Result]] = {}
    for trial in trials:
        twins.setdefault(text_of(trial.record.params | {key: None}), []).append(trial)
    curves = [[tuple(trial.record.curve) for trial in group] for group in twins.values() if group[1:]]
    is_enough = sum(len(group[0]) for group in curves) >= _ENOUGH_VALUES or len(curves) > 1
    return is_enough and all(len(set(group)) == 1 for group in curves)
