"""Finds the numbers in printed lines. Each gets a pattern that is seen to read it and nothing else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.metrics.discovery.series import Series, counter_kind, counts_up, name_of, split_of, words_of
from tuner.metrics.records import number_in

MOST_SERIES, LONGEST_LINE = 200, 1000
VALUE = r"(?P<NAME>[\d.]+)"  # the reader widens it to signs, exponents and nan
_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?(?![\d.])|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(rf"(?<![\w@.])(?<![A-Za-z]-)(?<![Tt]op )(?:{_NUMBER}|-?\b(?:nan|inf)\b)")
_LABEL = re.compile(
    r"(?P<label>[^\W\d][\w@/.-]*(?: (?:[^\W\d][\w@/.-]*|(?<=[Tt]op )\d)){0,3}(?: ?\([^()\d]{1,12}\))?)"
    r"""(?P<gap>['"]?\s*(?:[:=|│#]|->)?\s*(?:[\w.]+\()?['"\[(]*\s*)$"""
)
_LOG_PREFIX = re.compile(
    r"(?:\W*(?:[A-Z]?\d[\d/:,.TZ-]{3,}|[AP]M|INFO|WARNING|DEBUG|root|__main__|[\w/]+\.py:\d+|rank\d+)\b)*"
)
_AVERAGE = re.compile(rf"\s*\(\s*({_NUMBER})\)")
_BAR = re.compile(r"\d+%\||\[[=>.]{10,}\]|━━|it/s")
_BATCH = re.compile(r"(?i)(?<!epoch)(?<!epoch[ :])(?<!epoch: )\[ *\d+ */ *\d+ *\]|\bbatch\W{1,3}\d+")
_TOTAL = re.compile(r"(?<![\d./])\d+ ?/ ?(\d{1,12})(?![\d./])")
_FULL = r"(?=.*(?<![\d(])(\d+)/\1\s*$)"  # a bar that ends as in `79/79`
_CELLS = re.compile(r"[\s|│┃]+")


@dataclass(frozen=True)
class _Reading:
    line: int
    value: float
    name: str
    label: str
    head: str  # the words that tell its kind of line from others
    patterns: tuple[str, ...]  # that may read it, the simplest first
    is_running: bool = False


def series_in(lines: Sequence[str]) -> list[Series]:
    lines = [line[:LONGEST_LINE] for line in lines if line.strip()]
    groups: dict[tuple[str, str, bool], list[_Reading]] = {}
    for reading in _readings(lines):
        key = reading.name, reading.head, reading.is_running
        if len(groups) < MOST_SERIES or key in groups or split_of(reading.name.partition("_")[0]):
            groups.setdefault(key, []).append(reading)
    parts = (part for group in groups.values() for part in _by_total(group, lines))
    found = [(_series(group, lines), group) for group in parts]
    counters = [each for each in found if counter_kind(each[0].name) and counts_up(each[0].values)]
    counters = [each for each in counters if each[0].place]
    for series, group in found:
        own = {reading.line for reading in group}
        for counter, its in sorted(counters, key=lambda each: (own <= _lines(each[1]), len(each[1]))):
            if counter is not series and (own <= _lines(its) or _goes_with(its, group)):
                series.counters[counter_kind(counter.name) or ""] = counter  # the fittest comes last
    return [series for series, _ in found]


def _by_total(group: list[_Reading], lines: Sequence[str]) -> list[list[_Reading]]:
    """Tell apart lines that differ only in what they count to, as a training's and a test's bars may."""
    # Where a total is a count so far, the longer bar passes through the shorter one's on its way.
    are_full = all(re.match(_FULL, lines[each.line]) for each in group[:-1])
    whole = group[:-1] if are_full and not re.match(_FULL, lines[group[-1].line]) else group  # it was stopped
    totals = [max(map(int, _TOTAL.findall(lines[each.line])), default=0) for each in whole]
    if len(set(totals)) not in (2, 3) or 0 in totals or len(group) < 4 or counter_kind(group[0].name):
        return [group]

    def limited(reading: _Reading, total: int) -> _Reading:
        start = rf"^(?=.*/\s?{total}\b)" + _FULL * are_full
        patterns = (start + ".*?" * (each[0] != "^") + each for each in reading.patterns)
        return replace(reading, patterns=tuple(patterns))

    pairs = list(zip(whole, totals, strict=True))
    return [[limited(each, total) for each, its in pairs if its == total] for total in sorted(set(totals))]


def _lines(group: list[_Reading]) -> set[int]:
    return {reading.line for reading in group}


def _goes_with(counter: list[_Reading], group: list[_Reading]) -> bool:
    """Whether a counter on other lines moves on between the values, as an epoch's heading does."""
    if group[0].is_running:
        return True
    lines = _lines(group)
    return len({each.value for each in counter}) >= len(lines) / 2 - 1 and counter[0].line < max(lines) + 30


def _series(group: list[_Reading], lines: Sequence[str]) -> Series:
    """Its `place` is empty if no pattern reads it alone. It is still found, lest another be taken for it."""
    last, wanted = group[-1], [(each.line, str(each.value)) for each in group]

    def reads_it_alone(pattern: str) -> bool:
        search = re.compile(pattern.replace(VALUE, rf"(?P<NAME>{_NUMBER}|-?nan|-?inf)")).search
        matches = ((index, search(line)) for index, line in enumerate(lines))
        return [(index, str(_value(match["NAME"]))) for index, match in matches if match] == wanted

    line, pattern = " ".join(lines[last.line].split()), next(filter(reads_it_alone, last.patterns), "")
    line = line[_start_of(line) :].lstrip("]-:| ") if _start_of(line) else line
    series = Series(last.name, last.label, "regex", pattern, line, [each.value for each in group])
    series.is_running, series.is_in_bar = last.is_running, _BAR.search(line) is not None
    series.is_of_batch = not last.is_running and _counts_batches([lines[each.line] for each in group])
    return series


def _counts_batches(lines: list[str]) -> bool:
    """Whether they are a validation's own lines for its batches, as in `Test: [3/50] loss 0.4`."""
    counts = [_BATCH.search(line) for line in lines]
    if not (counts[-1] and all(counts)) or len({count[0] for count in counts if count}) < 2:
        return False
    splits = set(map(split_of, words_of(lines[-1][: counts[-1].start()])))
    return "train" not in splits and not splits.isdisjoint(["val", "test"])


def _value(text: str) -> float:
    number = number_in({"": text}, "")
    return float("nan") if number is None else number


def _readings(lines: Sequence[str]) -> Iterator[_Reading]:
    header: list[str] = []
    above = ""  # the split that a heading, or the batches of a validation, named in the line before
    for index, line in enumerate(lines):
        cells = _cells(line)
        numbers = list(_NUMBERS.finditer(line))
        if header and len(cells) == len(header) and sum(cell[0].isdigit() for cell in cells) > len(cells) / 2:
            yield from _in_row(index, header, line)
            continue
        if not numbers and len(names := _column_names(line)) > 1 and any(map(_is_column_name, names)):
            header = names
        readings = list(_in_line(index, line, numbers, above))
        yield from readings
        is_heading = (not numbers and len(cells) <= 3) or any(each.is_running for each in readings)
        above = next((word for word in words_of(line) if split_of(word) in ("val", "test")), "") * is_heading


def _column_names(line: str) -> list[str]:
    for separator in (r"\s*[|│┃]\s*", r"\s{2,}|\t", r"\s+"):
        names = [name for name in re.split(separator, line.strip()) if name]
        if len(names) > 1 and (separator != r"\s{2,}|\t" or not any("_" in n and " " in n for n in names)):
            return names
    return []


def _is_column_name(name: str) -> bool:
    return bool(counter_kind(name_of(name)) or re.search(r"(?i)loss|acc", name)) and len(name) < 25


def _in_row(index: int, header: list[str], line: str) -> Iterator[_Reading]:
    """A row of a table whose names stand in a line above."""
    cells, borders = _cells(line), "".join(each for each in "|│┃" if each in line)
    gap, cell = (rf"[\s{borders}]", rf"[^\s{borders}]") if borders else (r"\s", r"\S")
    for column, (label, text) in enumerate(zip(header, cells, strict=True)):
        if number := _NUMBERS.match(text):
            before = rf"(?:{cell}+{gap}+){{{column}}}" * bool(column)
            after = rf"(?:{gap}+{cell}+){{{len(cells) - column - 1}}}" * bool(cells[column + 1 :])
            pattern = rf"^{gap}*(?=\d){before}{VALUE}{cell}*{after}{gap}*$"
            patterns = (pattern, pattern.replace(r"(?=\d)", ""))
            yield _Reading(index, _value(number[0]), name_of(label), label, " ".join(header), patterns)


def _cells(line: str) -> list[str]:
    return [cell for cell in _CELLS.split(line) if cell]


def _start_of(line: str) -> int:
    """Where the time, level and module that a logger puts first end."""
    return prefix.end() if (prefix := _LOG_PREFIX.match(line)) and prefix.end() < len(line) else 0


def _in_line(index: int, line: str, numbers: list[re.Match[str]], above: str) -> Iterator[_Reading]:
    start = _start_of(line)
    opening = re.search(r"[^\W\d]\w*(?: \(?[^\W\d]\w*\)?){0,2}", line[start:])
    after = start
    for number in (each for each in numbers if each.start() >= start):
        found, after = _LABEL.search(line, max(after, number.start() - 100), number.start()), number.end()
        if not (found and opening and found["gap"]) or re.match(r":\d\d", line[after:]):
            continue
        label, before = found["label"], line[start : found.start()]
        is_first = found.start() <= start + opening.start()
        head = label if is_first else opening[0]
        if _BAR.search(before) and not re.match(r"\s*[^\W\d]", before):
            head, is_first = "", False  # what stands before it in a bar keeps changing
        words, earlier = words_of(label), re.findall(r"[^\W\d_]+", before)
        split = "" if any(map(split_of, words)) else next(filter(split_of, reversed(earlier)), "")
        inherited = above if not (split or any(map(split_of, words))) else ""
        is_best = "best" in words_of(head + " " + before[-12:]) and "best" not in words
        name = "_".join(filter(None, ["best" * is_best, (split or inherited).lower(), *words]))
        name = name_of(label) if counter_kind(name_of(label)) and not is_best else name
        average = _AVERAGE.match(line, after) if "." in number[0] else None
        tail = _literal(label + found["gap"]) + (r"\S+\s+\(\s*" if average else "") + VALUE
        lead = [_literal(head)] * bool(head and not is_first) + [split] * (split not in head)
        patterns = (
            rf"^\W*{tail}" if is_first and not start else ".*?".join([*filter(None, lead), rf"\b{tail}"]),
            ".*?".join([*filter(None, lead), rf"(?<![\w/])(?<![A-Za-z]\s){tail}"]),
            "^" + _skeleton(line[: found.start()]) + tail,
        )
        value = _value(average[1] if average else number[0])
        yield _Reading(index, value, name, label, head, patterns, average is not None)


def _literal(text: str) -> str:
    """Any blanks will do, since columns are padded. It has no space at which a message could wrap."""
    pieces = [re.sub(r"([][.^$*+?{}()|\\])", r"\\\1", piece) for piece in re.split(r"\s+", text)]
    is_padded = text[-1:].isspace() or text[-1:] in "[(:="
    return r"\s+".join(pieces).removesuffix(r"\s+") + r"\s*" * is_padded


def _skeleton(text: str) -> str:
    """Its words in their order, with no other word between them."""
    words = re.findall(r"(?<![\d.])[A-Za-z]+", text)
    between = r"(?:[^A-Za-z]|(?<=[\d.])[A-Za-z]+\b|(?<=\d)e)*"
    return between + "".join(word + between for word in words)
