"""What the trainer's benchmarks share: options, cores, a dataset of a chosen size, and printing."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError
from tuner.train.data.dataset import FileSplit
from tuner.train.data.sources import open_dataset
from tuner.train.devices import choose_device

ALL_CORES = sorted(os.sched_getaffinity(0))
MOST_PHOTOGRAPHS = 2000
ROWS_SO_FAR = "BENCHMARK_ROWS"  # a variable naming a file that gets each row as it is measured

Row = dict[str, Any]


def add_common_options(parser: argparse.ArgumentParser, device: str = "auto") -> None:
    parser.add_argument("--device", choices=("auto", "cuda", "cpu"), default=device)
    parser.add_argument("--json", action="store_true", help="print one JSON array of objects")


def chosen_device(options: argparse.Namespace) -> str:
    return choose_device(options.device).type


def use_cores(count: int) -> None:
    """Confine every thread of this process, and all that it starts."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), ALL_CORES[:count])


def link_dataset(source: str, destination: Path, counts: dict[str, int]) -> Path:
    """Class folders of links, with `counts` images in each split. The photographs repeat as needed."""
    dataset = open_dataset(source)
    split = dataset.train or dataset.val
    if dataset.kind != "folder" or not isinstance(split, FileSplit):
        raise UserError(f"{source}: is a dataset of the kind {dataset.kind}; give class folders of JPEGs")
    photographs = split.evenly_spaced(MOST_PHOTOGRAPHS)
    classes = min(len(dataset.classes), *counts.values())  # ImageFolder refuses a class without images
    for name, count in counts.items():
        for index in range(count):
            link = destination / name / f"class-{index % classes:04d}" / f"{index}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(Path(split.locate(photographs[index % len(photographs)]).path).resolve())
    return destination


def announced(row: Row) -> Row:
    """Show a result at once, in case a later one never comes."""
    print(", ".join(f"{key} {value}" for key, value in row.items()), file=sys.stderr, flush=True)
    if path := os.environ.get(ROWS_SO_FAR):
        with Path(path).open("a") as file:
            print(json.dumps(row), file=file)
    return row


def print_rows(rows: Sequence[Row], as_json: bool) -> None:
    if as_json:
        print(json.dumps(rows))
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *(["-" if row.get(key) is None else str(row[key]) for key in columns] for row in rows)]
    widths = [max(len(line[index]) for line in lines) for index in range(len(columns))]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
