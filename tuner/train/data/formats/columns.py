"""Which columns of a table give an image's file, its label and its split."""

from collections.abc import Callable
from dataclasses import dataclass

from tuner.train.data.files.tree import is_image
from tuner.train.data.formats.format import FILE_NAMES, LABEL_NAMES, SPLIT_NAMES, named
from tuner.train.data.formats.split_names import UNDIVIDED, split_called
from tuner.train.errors import DataError, some_of

_FLAGS = {"isvalid": "val", "isval": "val", "isvalidation": "val", "istest": "test"}
_MAYBE_SPLIT_NAMES = ("set", "dataset", "subset")  # these may also say where an image came from

Cells = list[list[str]]
SplitOf = Callable[[list[str]], str]


@dataclass(frozen=True)
class Columns:
    file: int
    label: int | None  # None: the image's folder is its class
    split_of: SplitOf
    has_header: bool
    is_guess: bool  # no column is named as the label


def columns_of(where: str, cells: Cells, is_there: Callable[[str], bool]) -> Columns | None:
    """A table's columns of images, labels and splits; None for a table of something else.

    `is_there` says whether a cell names one of the images.
    """
    header = cells[0]
    label = _index(header, LABEL_NAMES)
    file = _index(header, FILE_NAMES)
    if label is None and len(header) != 2:
        return None
    if len(header) > 2:
        file = _file_column(cells, file, is_there)
    elif len(header) == 2 and (file is None or label is None):
        file = int(file == 1 or label == 0 or is_image(header[1]))
    if file is None:
        return None
    has_header = not any(map(is_image, header)) and not (header[file].isdecimal() and is_there(header[file]))
    split_of = _splits(where, cells, label) if has_header else None
    if label is None and split_of is None:
        return Columns(file, 1 - file, lambda _: UNDIVIDED, has_header, is_guess=True)
    return Columns(file, label, split_of or (lambda _: UNDIVIDED), has_header, is_guess=False)


def _index(header: list[str], usual: tuple[str, ...]) -> int | None:
    return header.index(name) if (name := named(header, usual)) else None


def _file_column(cells: Cells, by_name: int | None, is_there: Callable[[str], bool]) -> int | None:
    """The column that names the images. Real file names beat an `id`, which may only number rows."""
    header, first = cells[0], cells[:2][-1]
    with_endings = [
        at for at, name in enumerate(header) if is_image(first[at]) and "mask" not in name.lower()
    ]
    if by_name in with_endings:
        return by_name
    return next((at for at in with_endings if is_there(first[at])), by_name)


def _splits(where: str, cells: Cells, label: int | None) -> SplitOf | None:
    header, rows = cells[0], cells[1:]
    if (at := _index(header, SPLIT_NAMES)) is not None:
        values = sorted({row[at] for row in rows} - {""})
        if len(values) > 1 and not all(map(split_called, values)):
            fix = "write train, val or test there, or remove the column"
            raise DataError(f"{where}: its column {header[at]} holds {some_of(values)}; {fix}")
        return _by_name(at)
    for flag, split in _FLAGS.items():
        if (at := _index(header, (flag,))) is not None:
            return _by_flag(at, split)
    for at in range(len(header)):
        if at != label and all(split_called(row[at]) and row[at].isalpha() for row in rows):
            return _by_name(at)
    at = _index(header, _MAYBE_SPLIT_NAMES)
    return None if at is None else _by_name(at)


def _by_name(column: int) -> SplitOf:
    return lambda row: split_called(row[column])


def _by_flag(column: int, split: str) -> SplitOf:
    return lambda row: split if row[column].lower() in ("true", "1", "yes") else "train"
