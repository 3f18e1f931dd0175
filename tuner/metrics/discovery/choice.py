"""Chooses among the numbers that were found: the one that a name means, or the one validation number."""

import json
import math
import re
from collections.abc import Sequence, Set
from itertools import product, starmap

from tuner.metrics.discovery.files import series_in_files, series_in_text_logs, series_reported
from tuner.metrics.discovery.printed import series_in
from tuner.metrics.discovery.series import Series, name_of, split_of, words_of
from tuner.metrics.sources.printed import REDRAW, plain_text
from tuner.workspace.trial_files import TrialFiles

LONGEST_SHOWN = 60  # characters of a line
_SAME_WORD = {"accuracy": "acc", "acc1": "top1", "acc5": "top5", "average": "", "avg": "", "set": ""}


def find_numbers(files: TrialFiles, printed: Sequence[str], *, reported_too: bool = False) -> list[Series]:
    """Every number, those that are best to read first. `reported_too`: those in $TUNE_METRICS."""
    lines = [plain_text(part.encode()) for line in printed for part in REDRAW.split(line)]
    reported = series_reported(files) if reported_too else ()
    found = [*reported, *series_in(lines), *series_in_files(files)]
    splits = {each.split for each in found if each.is_result}
    if "val" not in splits:  # a text log mostly repeats the others
        known = [_meaning(each.name) for each in found]
        logged = (each for each in series_in_text_logs(files) if _meaning(each.name) not in known)
        found += [each for each in logged if each.split == "val" or "test" not in splits]
    return sorted(found, key=_drawback)


def _drawback(series: Series) -> tuple[int, int]:
    """A printed line comes at once, and a file may wait in a buffer. But few digits make ties."""
    if series.kind == "regex":
        is_precise = any(float(f"{value:.3g}") != value for value in series.values)
        rank = 5 if series.is_running else 4 if series.is_in_bar else 1 if is_precise else 3
    else:
        rank = {"": 0, "wandb": 0, "tensorboard": 3}.get(series.kind, 2)
    return rank + 4 * (len(series.values) == 1) + 9 * (not series.place), -len(series.values)


def _meaning(name: str) -> list[str]:
    return sorted(filter(None, (split_of(word) or _SAME_WORD.get(word, word) for word in words_of(name))))


def distinct(numbers: Sequence[Series]) -> list[Series]:
    """Without those that repeat an earlier one from another place, or with fewer digits."""
    kept: list[Series] = []
    for series in numbers:
        if not any(_repeats(series, other) for other in kept):
            kept.append(series)
    return kept


def _repeats(series: Series, other: Series) -> bool:
    is_named_alike = _meaning(series.name) == _meaning(other.name)
    if (
        is_named_alike
        and series.split
        and (series.kind != other.kind or series.is_running > other.is_running)
    ):
        return True
    few, many = sorted((series.values[:50], other.values[:5000]), key=len)
    has_its_values = all(any(_is_rounded(one, another) for another in many) for one in few)
    return has_its_values and (is_named_alike or (series.kind != other.kind and len(set(few)) > 2))


def _is_rounded(one: float, other: float) -> bool:
    digits = min(len(repr(each).partition(".")[2]) for each in (one, other))
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=0.51 * 10 ** -max(digits, 2))


def candidates(numbers: Sequence[Series], wanted: str | None) -> list[Series]:
    """The numbers that `wanted` may mean, or the validation numbers. The choice is clear if there is one.

    Of several with one name, `NAME#2` means the second.
    """
    numbers = [series for series in numbers if not series.is_of_batch]
    if wanted and (numbered := re.fullmatch(r"(.+)#([1-9]\d*)", wanted)):
        alike = sorted(candidates(numbers, numbered[1]), key=lambda series: series.place)
        return alike[int(numbered[2]) - 1 :][:1]
    if wanted is None:
        return _held_out([series for series in numbers if series.is_result])
    name, meaning = name_of(wanted), _meaning(wanted)
    is_best = "best" in meaning
    numbers = [series for series in numbers if ("best" in series.name.split("_")) == is_best]
    for fitting in (
        [
            series
            for series in numbers
            if name in (series.name, name_of(series.label)) and not series.is_running
        ],
        [series for series in numbers if _meaning(series.name) == meaning and not series.is_running],
        [series for series in numbers if name == name_of(series.label) or _adds_a_split(series, meaning)],
        [series for series in numbers if series.name.endswith(f"_{name}")],
    ):
        if fitting:
            # `acc` beside `val_acc` is the training's, and it is not clear that this is meant.
            others = [each for each in numbers if each.split and _adds_a_split(each, meaning)]
            return _held_out(fitting) or distinct(fitting) + _held_out(others) * (fitting[0].split is None)
    return []


def _adds_a_split(series: Series, meaning: list[str]) -> bool:
    return _meaning(series.name) in (meaning, sorted([*meaning, series.split or ""]))


def _held_out(numbers: Sequence[Series]) -> list[Series]:
    """A test set stands in only where there is no validation set."""
    found = [each for each in numbers if each.split == "val"] or [
        each for each in numbers if each.split == "test"
    ]
    return distinct([series for series in found if not series.is_running] or found)


def mistaken_for(metric: str, read: Set[float | None], printed: Sequence[str]) -> str:
    """The name of the number that was `read`, if that is plainly not the `metric` that is printed too.

    Plainly means a loss for an accuracy, or the training's number for the validation's.
    """
    numbers = series_in([plain_text(line.encode()) for line in printed]) if read else []
    meant, sources = candidates(numbers, metric), [each for each in numbers if read <= {*each.values}]

    def contradicts(source: Series, wanted: Series) -> bool:
        is_of_training = source.split == "train" and any(split_of(word) == "val" for word in words_of(metric))
        return is_of_training or {source.goal, wanted.goal} == {"min", "max"}

    return sources[0].name if meant and sources and all(starmap(contradicts, product(sources, meant))) else ""


def listing(numbers: Sequence[Series], most: int = 12) -> list[str]:
    """A line for each number, beside its source."""
    results = distinct([each for each in numbers if each.is_result])
    if any(each.split or each.values[1:] for each in results):  # the others are settings that it printed
        results = [each for each in results if each.split or each.values[1:] or each.goal]
    shown = sorted(results, key=lambda each: (each.split not in ("val", "test"), each.is_of_batch))[:most]
    names = [unique_name(each, numbers) for each in shown]
    return [
        f"{name:<{max(map(len, names))}} = {each.values[-1]:<8.6g} in {shown_source(each)}"
        + " (of one batch, so not to rank by)" * each.is_of_batch
        for name, each in zip(names, shown, strict=True)
    ]


def unique_name(series: Series, numbers: Sequence[Series]) -> str:
    """The name by which `candidates` finds it alone."""
    places = sorted(each.place for each in candidates(numbers, series.name))
    is_shared = places[1:] and places.count(series.place) == 1
    return f"{series.name}#{places.index(series.place) + 1}" if is_shared else series.name


def shown_source(series: Series) -> str:
    if series.kind != "regex":
        return series.source
    line = re.sub(r"\[[=>.]{10,}\]", "[==>]", series.source)
    counts = re.search(r"( \(?\d+/\d+\)?)+$", line)  # they may be all that tells two bars apart
    about = re.search(rf"(?<![\w/]){re.escape(series.label)}\D{{1,12}}\d\S*( \( ?[\d.e+-]+\))?", line)
    if len(line) > LONGEST_SHOWN and about:  # its first words, and then those about the number
        words = line[: about.start()].split()
        line = f"{' '.join(words[:3])} ... {about[0]}" if words[4:] else line[: about.end()]
        line += f" ...{counts[0]}" if counts and counts.start() >= about.end() else ""
    return f"`{line[: 2 * LONGEST_SHOWN]}`" + f" of {series.log}" * bool(series.log)


def unreadable(series: Series) -> str:
    return (
        f"it printed {series.name} in {shown_source(series)}, but other numbers in lines that look the same; "
        "have it put a name of its own before the number, as in val_loss=0.41"
    )


def suggestion(files: TrialFiles, printed: Sequence[str], metric: str) -> str:
    """For a trial that reported nothing: the setting that reads its metric, or else what there is."""
    numbers = find_numbers(files, printed)
    found = candidates(numbers, metric)
    if len(found) != 1:
        names = [series.name for series in found or distinct(numbers) if series.is_result][:8]
        fix = "set search.metric to one, and `tune try` with the entry's name finds how to read it"
        return f"it gave {', '.join(names)}; {fix}" if names else ""
    series = found[0]
    if not series.place:
        return unreadable(series)
    name = series.label if series.kind != "regex" else metric if metric.isidentifier() else series.name
    seen = f"it {'printed' if series.kind == 'regex' else f'wrote {series.label} to'} {shown_source(series)}"
    rename = f", and set search.metric to {name}" * (name != metric)
    setting = {"metrics": series.setting(name, "epoch")} | (
        {"progress": {"repeats": "last"}} if series.is_running else {}
    )
    return f'{seen}; to read that, write "program": {json.dumps(setting)}{rename}'
