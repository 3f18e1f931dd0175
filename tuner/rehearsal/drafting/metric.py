"""From the numbers that a run showed to the entry's metric, how it is read, and how progress is counted."""

import math
import re
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tuner.common.errors import UserError
from tuner.metrics.discovery.choice import (
    candidates,
    distinct,
    listing,
    shown_source,
    unique_name,
    unreadable,
)
from tuner.metrics.discovery.series import Series, name_of, split_of, words_of
from tuner.metrics.goal import goal_by_name
from tuner.rehearsal.drafting.draft import Draft
from tuner.rehearsal.drafting.settings import Setting
from tuner.rehearsal.run import without_repeats

_EPOCHS = r"(num?|n|max|total|train|num_train|nb)?_?epochs?"
_STEPS = (
    r"(num|n|max|total|train|max_train|num_train|num_training)?_?"
    r"((time)?steps|iters?|iterations|updates|episodes)"
)
FEWEST_TO_JUDGE_NOISE = 10


def meant(numbers: Sequence[Series], wanted: str | None, *, is_over: bool = True) -> list[Series]:
    """As `candidates`. A program's only result needs no `val` in its name. `is_over`: it has ended."""
    results = distinct([each for each in numbers if each.is_result])
    is_alone = wanted is None and len(results) == 1 and results[0].split is None
    found = candidates(numbers, wanted) or (results if is_alone else [])
    return [each for each in found if is_over or not _may_precede_validation(each, wanted)]


def _may_precede_validation(series: Series, wanted: str | None) -> bool:
    """Whether it may be the training's own number, in a run that has not come to a validation yet."""
    epoch = series.counters.get("epoch")
    is_named_in_full = series.split is not None and series.split in map(split_of, words_of(wanted or ""))
    if (
        series.split in ("val", "test")
        or is_named_in_full
        or (epoch and epoch.values[-1] - epoch.values[0] >= 2)
    ):
        return False
    return bool(epoch or series.split or series.is_running or not wanted)


def points_of(series: Series) -> int:
    """How many points a series has. Of a running average, only whole epochs count."""
    if series.is_running and (counter := series.counters.get("epoch")):
        return len(set(counter.values)) - 1
    return len(series.values)


def undecided(
    numbers: Sequence[Series], found: Sequence[Series], wanted: str | None, *, is_over: bool
) -> UserError:
    if wanted:
        why = f"--metric {wanted} fits {'several numbers' if found else 'none of the numbers'}"
    else:
        why = f"The program gave {'several validation numbers' if found else 'no validation number'}"
    usable = (each for each in [*found, *numbers] if each.is_result and not each.is_of_batch)
    first = next(usable, None)
    # Nothing tells which of two with one name is the validation's, so neither is proposed.
    example = re.sub(r"#\d+$", "#N", unique_name(first, numbers)) if first else "NAME"
    if first and not all(each.goal for each in found or [first]):
        example += ", with --goal min or --goal max"
    lines = "".join(f"\n  {line}" for line in listing(numbers))
    later = "" if is_over or found else ", or name the one that it will print later"
    why += " so far" * bool(later)
    return UserError(f"{why}. Choose one of these, as in --metric {example}{later}:{lines}")


def by_name(name: str, printed: Sequence[str], numbers: Sequence[Series] = ()) -> Series:
    """For a number that was not seen: a pattern that takes what follows its name, in no line so far."""
    parts = re.findall(r"\d+|[^\W\d_]+", " ".join(words_of(name)))
    words = r"[\W_]{0,3}".join(
        "(?:e?val|valid|validation)" if split_of(each) == "val" else each for each in parts
    )
    pattern = rf"(?<![\w/])(?<!best\W){words}[\s'\"]*[:=|]?[\s'\"]*(?P<NAME>[\d.]+)"
    for start in ("(?i)", r"(?i)^(?!.*(train|\d */ *\d+ *\])).*?"):  # the second leaves out batches
        if not any(map(re.compile(start + pattern).search, printed)):
            epochs = [each for each in numbers if each.kind == "regex" and "epoch" in each.counters]
            counters = {"epoch": epochs[0].counters["epoch"]} if epochs else {}
            return Series(name_of(name), name, "regex", start + pattern, "", counters=counters)
    raise UserError(
        f"In its time the program gave {name} only for its training, so the validation's line cannot be told "
        "from that. Raise --minutes until it has validated once"
    )


def draft_metric(
    draft: Draft, series: Series, goal: str | None, settings: Sequence[Setting], numbers: Sequence[Series]
) -> None:
    """Write into the draft how the metric and progress are read. `numbers` are all that the run gave."""
    if not series.place:
        raise UserError(f"The program's number cannot be read: {unreadable(series)}")
    name = series.label if series.kind != "regex" else re.sub(r"^(?=\d)", "n", series.name)
    has_only_fallen = len(series.values) > 3 and all(one > other for one, other in pairwise(series.values))
    if not goal and has_only_fallen and "max" in (goal_by_name(name), series.goal):
        raise UserError(f"{series.name} only fell, as an error rate does; add --goal min or --goal max")
    goal = goal or goal_by_name(name) or series.goal
    if goal is None:
        lines = listing(numbers)
        raise UserError(
            f"The name {series.name} does not tell whether lower or higher is better; "
            "add --goal min or --goal max"
            + ". To rank by another of these, add --metric too:" * bool(lines[1:])
            + "".join(f"\n  {line}" for line in lines)
        )
    draft.search |= {"metric": name, "goal": goal} | ({"judge": "tail"} if is_noisy(series, goal) else {})
    counter, length = _counter_and_length(series, settings)
    if series.is_running and not counter:
        raise UserError(
            f"{series.name} is an average so far, and no line says where an epoch ends: "
            f"{shown_source(series)}. Have the program print the epoch, or the average once it is whole"
        )
    epochs = len(set(series.counters["epoch"].values)) if counter == "epoch" else 0
    is_unmarked = not (series.split or series.is_running or "step" in series.counters)
    if is_unmarked and epochs > 2 and len(without_repeats(series.values)) in (2 * epochs - 1, 2 * epochs):
        raise UserError(
            f"{series.name} comes twice in an epoch, in lines such as {shown_source(series)}, so it may "
            "be of both training and validation. Have the program name the validation's, as in val_acc"
        )
    progress: dict[str, Any] = {}
    if counter and (key := counter if series.kind == "regex" else series.counters[counter].label) != "epoch":
        progress["key"] = key
    if length and (length.words or length.config or length.aliases):
        draft.keys.setdefault(length.key, (length, length.value))
    if length and counter:
        end = next((key for key, (each, _) in draft.keys.items() if each == length), None)
        progress["end"] = f"{{{end}}}" if end else length.value
    progress |= {"repeats": "last"} if series.is_running else {}
    draft.program |= {"metrics": series.setting(name, counter), "progress": progress}


def _counter_and_length(series: Series, settings: Sequence[Setting]) -> tuple[str | None, Setting | None]:
    """Which counter is the progress, and the setting at which it ends."""
    numbers = [each for each in settings if type(each.value) in (int, float) and each.value > 0]
    epochs = next((each for each in numbers if each.is_called(_EPOCHS) and _is_length(each)), None)
    limits = [each for each in numbers if each.is_called(_STEPS)]
    step, epoch = series.counters.get("step"), series.counters.get("epoch")
    steps = max(
        (each for each in limits if not step or each.value >= step.values[-1] - 1), key=_size, default=None
    )
    if steps and (not epochs or (steps.is_called("max_.*") and (steps.words or not epochs.words))):
        return ("step", steps) if step else ("epoch" if epoch else None, None)
    if epoch:
        return "epoch", epochs if epochs and epoch.values[-1] <= epochs.value + 1 else None
    if step:
        counts_epochs = (
            all(after - before == 1 for before, after in pairwise(step.values)) and step.values[0] <= 1
        )
        return "step", epochs if counts_epochs and epochs and step.values[-1] <= epochs.value else None
    return None, epochs


def _is_length(setting: Setting) -> bool:
    """Whether a setting is the training's length. A variable called just `epoch` is the loop's own."""
    return bool(setting.words or setting.aliases or setting.config) or setting.key != "epoch"


def _size(setting: Setting) -> tuple[bool, float]:
    return setting.is_called("(max|total)_.*"), setting.value


def is_noisy(series: Series, goal: str) -> bool:
    """True if the curve jumps so much that its best point would mostly be luck."""
    values = [value for value in series.values if math.isfinite(value)]
    if len(values) < FEWEST_TO_JUDGE_NOISE or series.is_running:
        return False
    moves = [after - before for before, after in pairwise(values[len(values) // 3 :])]
    setbacks = [abs(move) for move in moves if move and (move > 0) == (goal == "min")]
    turns = sum(before * after < 0 for before, after in pairwise(moves))
    return turns >= len(moves) / 3 and statistics.fmean(setbacks or [0]) > 0.05 * (max(values) - min(values))
