"""Finds the numbers in the logs that a program wrote, with the sources that a sweep would read them by."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from tuner.metrics.discovery.lines import Log
from tuner.metrics.discovery.printed import series_in
from tuner.metrics.discovery.series import Series, counter_kind, counts_up, name_of
from tuner.metrics.files import records_of
from tuner.metrics.progress import MARK
from tuner.metrics.records import Row, flattened, number_in
from tuner.metrics.sources.csv import Csv
from tuner.metrics.sources.jsonl import WANDB_LOG, JsonLines
from tuner.metrics.sources.source import FileSource
from tuner.metrics.sources.tensorboard import TensorBoard
from tuner.workspace.trial_files import TrialFiles

MOST_FILES, MOST_KEYS, LARGEST = 30, 200, 20 * 10**6
_KINDS: list[tuple[str, type[FileSource], str]] = [
    ("csv", Csv, r".*\.[ct]sv"),
    ("jsonl", JsonLines, r".*\.(jsonl?|ndjson|log|txt)"),
    ("tensorboard", TensorBoard, r".*tfevents.*"),
]


def written_files(files: TrialFiles) -> list[Path]:
    """What the program wrote in the trial's folders, newest first."""
    with suppress(OSError):  # once it has ended, the copies of the project are gone, and so are its values
        began = files.params.stat().st_mtime_ns
        return [path for path in _all_files(files) if path.stat().st_mtime_ns >= began]
    return _all_files(files)


def _all_files(files: TrialFiles) -> list[Path]:
    found = (path for top in ("", "{output}/", "{checkpoints}/") for path in files.own_matches(top + "**/*"))
    return [path for path in found if path.is_file() and path.suffix != ".pyc"][::-1]


def glob_of(path: Path, files: TrialFiles) -> str:
    """A glob for the same file of another trial, whose name may hold another date, step or value."""
    tops = [(f"{{{name}}}/", top) for name, top in files.placeholders.items() if path.is_relative_to(top)]
    prefix, top = tops[0] if tops else ("", files.work)
    parts = [glob.escape(part) for part in Path(os.path.relpath(path, top)).parts]
    varying = r"\b(?=\w*\d)[a-z0-9]{8}\b|(?:[A-Z][a-z]{2})?(?<!\.h)\d(?:.*\d)?"
    parts = [re.sub(r"\*.*\*", "*", re.sub(varying, "*", part)) for part in parts]
    return (prefix + "/".join(parts)).rstrip("/") or "."


def series_in_files(files: TrialFiles) -> Iterator[Series]:
    written = written_files(files)
    for kind, source, names in _KINDS:
        if kind == "tensorboard" and not find_spec("tensorboard"):
            continue
        paths = (path for path in written if re.fullmatch(names, path.name) and path.stat().st_size < LARGEST)
        places = (
            _events_folder(path, files) if source is TensorBoard else glob_of(path, files) for path in paths
        )
        for place in islice(dict.fromkeys(places), MOST_FILES):
            with suppress(OSError):
                rows = source(place, files).read(is_final=True)
                yield from _series("wandb" if place == WANDB_LOG else kind, place, rows)


def series_in_text_logs(files: TrialFiles) -> Iterator[Series]:
    """Of several logs with one glob, such as each rank's, the largest is searched."""
    with suppress(OSError):
        written = (path for path in written_files(files) if path.suffix in (".log", ".txt", ".out"))
        sizes = sorted((size, path) for path in written if (size := path.stat().st_size) < LARGEST)
        logs = {glob_of(path, files): path for _, path in sizes}
        for place, path in islice(logs.items(), MOST_FILES):
            lines = Log(path).read(is_final=True)
            if not all(line.startswith("{") for line in lines):
                yield from (replace(series, log=place) for series in series_in(lines))


def series_reported(files: TrialFiles) -> Iterator[Series]:
    """Those that the program appended to $TUNE_METRICS."""
    return _series("", "$TUNE_METRICS", list(records_of(files.metrics)))


def _events_folder(path: Path, files: TrialFiles) -> str:
    """The first folder of its path, since those below it are often named for the run."""
    first = glob_of(path.parent, files).split("/")[0]
    return first if "*" not in first else "."


def _series(kind: str, place: str, records: list[Row]) -> Iterator[Series]:
    rows = [flattened(record) for record in records if MARK not in record]
    source = "wandb.log" if kind == "wandb" else place
    found: dict[str, Series] = {}
    for row in rows:
        for key in islice(row, MOST_KEYS):
            if (number := number_in(row, key)) is not None and (key in found or len(found) < MOST_KEYS):
                found.setdefault(key, Series(name_of(key), key, kind, place, source)).values.append(number)
    for key, series in found.items():
        own = [row for row in rows if number_in(row, key) is not None]
        for other, counter in reversed(found.items()):
            if (counts := counter_kind(counter.name)) and other != key:
                labels = [label for row in own if (label := number_in(row, other)) is not None]
                labels = labels if len(labels) == len(own) else counter.values
                if counts_up(labels):
                    series.counters[counts] = Series(counter.name, other, kind, place, source, labels)
        yield series
