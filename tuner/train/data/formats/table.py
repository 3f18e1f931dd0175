"""Images anywhere in a folder, and CSV files that give each one's name and label."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tuner.train.data.cache import Cache
from tuner.train.data.dataset import Dataset
from tuner.train.data.files.tree import Folder, Location, is_image
from tuner.train.data.formats import folders
from tuner.train.data.formats.columns import columns_of
from tuner.train.data.formats.evidence import NOT_CLASSES
from tuner.train.data.formats.format import (
    FILE_NAMES,
    LABEL_NAMES,
    SPLIT_NAMES,
    Found,
    Listing,
    assemble,
    named,
)
from tuner.train.data.formats.label_files import decode_text
from tuner.train.data.formats.split_names import UNDIVIDED, split_folders, split_in
from tuner.train.errors import DataError, some_of

# Kaggle's sample answers are made up, and its ImageNet tables hold boxes.
_TABLE = re.compile(r"(?i)(?!loc_|.*submission).*\.[ct]sv")
_USUAL = re.compile(r"(?i)(train|val|valid|validation|test|labels|metadata)\.[ct]sv")
_LARGEST = 1 << 30
_MOST_ABOVE_HEADER = 10  # lines
_UNSEEN = re.compile("[\u200b\u2060\ufeff]")
# True for results of format 1, whose tables began at their first line, and whose labels were never tidied.
IS_VERBATIM = ContextVar("is_verbatim", default=False)

Image = tuple[tuple[str, ...], Location]  # the parts of its path


class _Row(NamedTuple):
    file: str
    label: str
    split: str


@dataclass
class _Table:
    where: str
    rows: list[_Row]
    is_guess: bool  # no column is named as the label


def find(root: Folder) -> Found | None:
    images = _Images(root)
    tables = _tables(root, images)
    if not any(row.split in ("train", UNDIVIDED) for table in tables for row in table.rows):
        return None  # labels for a flat val/ alone go with class folders
    tables = [table for table in tables if any(map(images.named_by, table.rows[:20]))]
    if not tables:
        return None
    if _says_no_more_than_folders(root, tables, images):
        return _as_folders(root, tables)
    if len({row.split for table in tables for row in table.rows}) == 1 and folders.has_two_splits(root):
        return _beside_two_splits(root, tables, images)
    chosen = _one_for_each_split(root, tables)
    listings = {split: _listing(table, split, images) for split, table in chosen.items()}
    _check_apart(listings)
    unlisted = images.count - sum(len(listing.names) for listing in listings.values())
    notes = [f"{root.where}: {unlisted:,} images are in no table of labels, and are left out"] * bool(
        unlisted
    )
    listings = {split: listing._replace(where=root.where) for split, listing in listings.items()}
    return Found("csv", lambda cache: assemble("csv", listings, notes=notes))


def _tables(root: Folder, images: "_Images") -> list[_Table]:
    splits = split_folders(root.contents.folders)
    places = {UNDIVIDED: root} | {split: root.contents.folders[name] for split, name in splits.items()}
    tables = []
    for split, folder in places.items():
        for name in sorted(filter(_TABLE.fullmatch, folder.files)):
            if table := _read(f"{folder.where}/{name}", folder.files[name], split or split_in(name), images):
                tables.append(table)
    return tables


def _read(where: str, file: Location, split: str, images: "_Images") -> _Table | None:
    """A table of images and labels; None for a table of something else."""
    if file.length > _LARGEST:
        return None
    try:
        text = decode_text(file.read()).lstrip("\ufeff")
        top = text[:4096].split("\n")[: 1 if IS_VERBATIM.get() else 2 * _MOST_ABOVE_HEADER]
        delimiter = max("\t;,", key=lambda mark: (sum(mark in line for line in top), top[0].count(mark)))
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        cells = [[cell.strip() for cell in line] for line in lines if any(line)]
    except (csv.Error, UnicodeError):
        return None

    def is_there(name: str) -> bool:
        return bool(images.named_by(_Row(name, "", split)))

    cells = cells if IS_VERBATIM.get() else _from_header(cells, is_there)
    if not cells:
        return None
    for line in cells:
        line += [""] * (len(cells[0]) - len(line))
    columns = columns_of(where, cells, is_there)
    if columns is None:
        return None
    rows = []
    for line in cells[columns.has_header :]:
        row = _Row(line[columns.file], "", columns.split_of(line) or split)
        label = images.folder_of(row) if columns.label is None else _tidied(line[columns.label])
        rows.append(row._replace(label=re.sub(r"^(\d+)\.0$", r"\1", label)))
    return _Table(where, rows, columns.is_guess)


def _from_header(cells: list[list[str]], is_there: Callable[[str], bool]) -> list[list[str]]:
    """The rows from the header on, without the title or remarks that a spreadsheet may have above it."""
    cells = [line for line in cells if any(line)]
    start = None
    for at, line in enumerate(cells[:_MOST_ABOVE_HEADER]):
        if any(map(is_image, line)) or (start is not None and any(map(is_there, filter(None, line)))):
            return cells[at if start is None else start :]
        if sum(map(bool, line)) > 1:
            if named(line, (*LABEL_NAMES, *SPLIT_NAMES, *FILE_NAMES)) and not any(map(is_there, line)):
                return cells[at:]
            start = at if start is None else start
    return cells[start or 0 :]


def _tidied(label: str) -> str:
    """The label with plain spaces. A no-break space from Windows-1252 arrives as an escaped byte."""
    if IS_VERBATIM.get():
        return label
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", label).replace("\udca0", " ")).split())


class _Images:
    """Finds the image that a row means. Rows leave out folders and endings, or come from another machine."""

    def __init__(self, root: Folder) -> None:
        self._root = root

    @cached_property
    def _by_stem(self) -> dict[str, list[Image]]:
        found: dict[str, list[Image]] = {}
        for name, location in self._all(self._root):
            parts = tuple(name.split("/"))
            found.setdefault(parts[-1].rpartition(".")[0], []).append((parts, location))
        return found

    @property
    def count(self) -> int:
        return sum(map(len, self._by_stem.values()))

    def folder_of(self, row: _Row) -> str:
        return next((parts[-2] for parts, _ in self.named_by(row) if parts[1:]), "")

    @staticmethod
    def _all(root: Folder) -> Iterator[tuple[str, Location]]:
        yield from root.images()
        if not root.contents.folders:
            for name, archive in sorted(root.contents.archives.items()):
                yield from archive.images(f"{name}/")

    def named_by(self, row: _Row) -> list[Image]:
        """The images that fit the row best: one, if all is well."""
        *parts, name = row.file.replace("\\", "/").split("/")
        given = [part for part in parts if part not in ("", ".", "..")]
        has_ending = is_image(name)
        fitting: dict[tuple[int, ...], list[Image]] = {}
        for image in self._by_stem.get(name.rpartition(".")[0] if has_ending else name, ()):
            *above, own_name = image[0]
            shared = min(len(given), len(above))
            if (has_ending and own_name != name) or (shared and given[-shared:] != above[-shared:]):
                continue
            in_own_split = (row.split or "train") in map(split_in, above)
            is_mask = any(
                NOT_CLASSES.fullmatch(part) and not re.search("(?i)ima?g|data", part) for part in above
            )
            fitting.setdefault((shared, in_own_split, not is_mask), []).append(image)
        return fitting[max(fitting)] if fitting else []


def _says_no_more_than_folders(root: Folder, tables: list[_Table], images: _Images) -> bool:
    """Whether the tables only repeat what the class folders say, and can be ignored."""
    rows = [(table, row) for table in tables for row in table.rows if row.split in ("train", UNDIVIDED)]
    pairs = {(found[0][0][:-1], row.label) for _, row in rows if (found := images.named_by(row))}
    if not pairs:
        return True
    by_class = {(folder[-1:], label) for folder, label in pairs}
    splits = {row.split or "train" for table in tables for row in table.rows}
    adds_splits = len(splits) > 1 and not splits <= split_folders(root.folders).keys()
    is_guess = all(table.is_guess for table, _ in rows) and not adds_splits
    if is_guess and len({name for name, _ in by_class}) > 1 and _are_classes(root):
        return True  # its second column may be anything, such as a caption
    is_same = len(by_class) == len({name for name, _ in by_class}) == len({label for _, label in by_class})
    return is_same and not adds_splits


def _as_folders(root: Folder, tables: list[_Table]) -> Found | None:
    """A table that lists only some of the images may have been meant to choose them."""
    if not _are_classes(root) or not (found := folders.find(root)):
        return None
    listed = sum(row.split in ("train", UNDIVIDED) for table in tables for row in table.rows)

    def notes(dataset: Dataset) -> list[str]:
        held = len(dataset.train or dataset.val or ())
        note = f"{tables[0].where}: names {listed:,} images, but all {held:,} in the class folders are read"
        return [note] if listed < held else []

    return _with_notes(found, notes)


def _beside_two_splits(root: Folder, tables: list[_Table], images: _Images) -> Found | None:
    """A table that knows of no splits must not undo those of the folders."""
    train = split_folders(root.children)["train"]
    fix = "to use its labels, give it a column called split"
    notes = [
        f"{table.where}: is not used, and the folders are the classes; {fix}"
        for table in tables
        if any(parts[0] == train for row in table.rows[:100] for parts, _ in images.named_by(row))
    ]
    found = folders.find(root)
    return found and _with_notes(found, lambda _: notes)


def _with_notes(found: Found, notes: Callable[[Dataset], list[str]]) -> Found:
    def read(cache: Cache) -> Dataset:
        dataset = found.read(cache)
        return replace(dataset, notes=(*dataset.notes, *notes(dataset)))

    return Found(found.kind, read)


def _are_classes(root: Folder) -> bool:
    try:
        return folders.find(root) is not None
    except DataError:
        return False


def _one_for_each_split(root: Folder, tables: list[_Table]) -> dict[str, _Table]:
    offers: dict[str, list[_Table]] = {}
    for table in tables:
        for split in dict.fromkeys(row.split for row in table.rows):
            offers.setdefault(split, []).append(table)
    if UNDIVIDED in offers and len(offers) > 1:
        if "train" in offers:
            del offers[UNDIVIDED]
        else:  # labels.csv beside val.csv
            for table in offers[UNDIVIDED]:
                table.rows = [row._replace(split=row.split or "train") for row in table.rows]
            offers["train"] = offers.pop(UNDIVIDED)
    chosen = {}
    for split, some in offers.items():
        usual = [table for table in some if _USUAL.fullmatch(table.where.rpartition("/")[2])] or some
        if len(usual) > 1:
            names = some_of([table.where.removeprefix(f"{root.where}/") for table in usual])
            raise DataError(
                f"{root.where}: {names} all give labels; keep one, or call it {split or 'labels'}.csv"
            )
        chosen[split] = usual[0]
    return chosen


def _listing(table: _Table, split: str, images: _Images) -> Listing:
    listed: dict[str, tuple[str, Location]] = {}
    missing = []
    for row in (row for row in table.rows if row.split == split):
        found = images.named_by(row)
        paths = ["/".join(parts) for parts, _ in found]
        if not found:
            missing.append(row.file or '""')
        elif len(found) > 1:
            raise DataError(f"{table.where}: {row.file} could be {some_of(paths, 3)}; give each file's path")
        elif listed.setdefault(paths[0], (row.label, found[0][1]))[0] != row.label:
            raise DataError(f"{table.where}: gives {row.file} several labels; each image needs exactly one")
    if missing:
        fix = "put them in or below the table's folder, or remove their rows"
        raise DataError(f"{table.where}: names images that are not there: {some_of(missing, 3)}; {fix}")
    labels, locations = zip(*listed.values(), strict=True)
    if len(labels) > 100 and split in ("train", UNDIVIDED) and len(set(labels)) > 0.9 * len(labels):
        what = f"nearly every image has a label of its own, such as {labels[0][:40]!r}"
        raise DataError(f"{table.where}: {what}; expected classes, in a column called label")
    return Listing(table.where, list(listed), list(labels), locations.__getitem__)


def _check_apart(listings: dict[str, Listing]) -> None:
    seen: dict[str, str] = {}
    for split, listing in listings.items():
        if both := [name for name in listing.names if seen.setdefault(name, split) != split]:
            what = f"{some_of(both, 3)} are in both the {seen[both[0]]} and the {split} split"
            raise DataError(f"{listing.where}: {what}; keep each image in one, or its score means little")
