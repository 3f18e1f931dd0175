"""For a trial that reported nothing: the setting that would read what its program did write."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tuner.metrics.goal import goal_by_name
from tuner.metrics.records import flattened, records_in
from tuner.metrics.sources.csv import header_of
from tuner.metrics.sources.printed import plain_text
from tuner.metrics.sources.tensorboard import EVENT_FILES
from tuner.workspace.trial_files import TrialFiles

_NUMBER = r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)"
_LABELLED = re.compile(r"([A-Za-z][\w@/.-]*(?: [A-Za-z][\w@/.-]*)?['\"]?(?:\s*[:=]\s*|\s+)['\"]?)-?\d*\.\d")
_EPOCH = re.compile(r"((?i:epoch)\W{1,4})\d")
_HELD_OUT = re.compile(r"(?i)val|test|dev")
_MOST_FILES, _MOST_KEYS = 50, 8


def suggestion(files: TrialFiles, printed: Sequence[str], metric: str) -> str:
    """`printed`: the last lines of its output. Empty where nothing looks like a metric."""
    found = [*_in_files(files), *_in_output(printed, metric)]
    found.sort(key=lambda each: not each[0])
    if not found:
        return ""
    _, seen, setting = found[0]
    return f'{seen}; to read that, write "program": {json.dumps({"metrics": setting})}'


def _in_files(files: TrialFiles) -> Iterator[tuple[bool, str, dict[str, str]]]:
    """With whether it names a metric."""
    for top in ("", "{output}/", "{checkpoints}/"):
        for kind, pattern in [("csv", "**/*.csv"), ("jsonl", "**/*.json*"), ("jsonl", "**/log.txt")]:
            for path in islice(files.written_matches(top + pattern), _MOST_FILES):
                if keys := _keys_in(path, kind):
                    name = files.as_glob(path)
                    seen = f"it wrote {name}, with {', '.join(keys[:_MOST_KEYS])}"
                    yield any(map(_goal_in, keys)), seen, {kind: name}
        for path in islice(files.written_matches(top + EVENT_FILES), 1):
            folder = "".join(files.as_glob(path.parent).partition("*")[0].rpartition("/")[:1])
            folder = folder or files.as_glob(path.parent)
            yield True, f"it wrote TensorBoard events in {folder}", {"tensorboard": folder}


def _keys_in(path: Path, kind: str) -> list[str]:
    with suppress(OSError), path.open("rb") as file:
        if kind == "csv":
            return [name for name in header_of(file)[0] if name]
        records, _ = records_in(file.readline(100_000))
        if records and file.readline(100):  # one object alone is a file of settings
            return list(flattened(records[0]))
    return []


def _in_output(printed: Sequence[str], metric: str) -> Iterator[tuple[bool, str, dict[str, str]]]:
    best: tuple[tuple[bool, ...], str, re.Match[str]] | None = None
    words = set(_words(metric))
    for line in (plain_text(line.encode()) for line in printed):
        for match in _LABELLED.finditer(line):
            label = " ".join(_words(match[1]))
            if (goal := _goal_in(label)) or words <= set(label.split()):
                is_held_out = _HELD_OUT.search(label) is not None
                rank = words <= set(label.split()), goal == _goal_in(metric), is_held_out
                if best is None or rank >= best[0]:
                    best = rank, line, match
    if best:
        _, line, match = best
        name = metric if metric.isidentifier() else "value"
        pattern = f"{_literal(match[1])}(?P<{name}>{_NUMBER})"
        if epoch := _EPOCH.search(line, 0, match.start(1) + len(match[1])):
            pattern = rf"{_literal(epoch[1])}(?P<epoch>\d+).*?{pattern}"
        yield True, f"it printed `{line.strip()[:160]}`", {"regex": pattern}


def _goal_in(label: str) -> str | None:
    """By any of its words, which is enough for a suggestion."""
    return next(filter(None, map(goal_by_name, [label, *reversed(_words(label))])), None)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def _literal(text: str) -> str:
    """Columns are often padded, so any number of spaces will do."""
    return " +".join(map(re.escape, re.split(" +", text))).removesuffix(" +") + " *" * text.endswith(" ")
