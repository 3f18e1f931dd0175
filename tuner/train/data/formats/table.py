"""Images anywhere in a folder, and CSV files that give each one's name and label."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tuner.train.data.files.tree import Folder, Location, is_image
from tuner.train.data.formats import folders
from tuner.train.data.formats.evidence import NOT_CLASSES
from tuner.train.data.formats.format import LABEL_NAMES, Found, Listing, assemble, named
from tuner.train.data.formats.label_files import decode_text
from tuner.train.data.formats.split_names import UNDIVIDED, split_folders, split_in
from tuner.train.errors import DataError, some_of

_FILE_NAMES = (
    *("file", "filename", "filepath", "filepaths", "path", "imagepath", "imagefile", "imagename"),
    *("image", "images", "img", "imgpath", "imageid", "id", "idcode", "name"),
)
_SPLIT_NAMES = ("split", "set", "dataset", "subset", "partition")
# Kaggle's sample answers are made up, and its ImageNet tables hold boxes.
_TABLE = re.compile(r"(?i)(?!loc_|.*submission).*\.[ct]sv")
_USUAL = re.compile(r"(?i)(train|val|valid|validation|test|labels|metadata)\.[ct]sv")
_LARGEST = 1 << 30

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
    tables = _tables(root)
    if not any(row.split in ("train", UNDIVIDED) for table in tables for row in table.rows):
        return None  # labels for a flat val/ alone go with class folders
    images = _Images(root)
    tables = [table for table in tables if any(map(images.named_by, table.rows[:20]))]
    if not tables or _says_no_more_than_folders(root, tables, images):
        return None
    chosen = _one_for_each_split(root, tables)
    listings = {split: _listing(table, split, images) for split, table in chosen.items()}
    _check_apart(listings)
    unlisted = images.count - sum(len(listing.names) for listing in listings.values())
    notes = [f"{root.where}: {unlisted:,} images are in no table of labels, and are left out"] * bool(
        unlisted
    )
    listings = {split: listing._replace(where=root.where) for split, listing in listings.items()}
    return Found("csv", lambda cache: assemble("csv", listings, notes=notes))


def _tables(root: Folder) -> list[_Table]:
    splits = split_folders(root.contents.folders)
    places = {UNDIVIDED: root} | {split: root.contents.folders[name] for split, name in splits.items()}
    tables = []
    for split, folder in places.items():
        for name in sorted(filter(_TABLE.fullmatch, folder.files)):
            if table := _read(f"{folder.where}/{name}", folder.files[name], split or split_in(name)):
                tables.append(table)
    return tables


def _read(where: str, file: Location, split: str) -> _Table | None:
    """None for a table of something else."""
    if file.length > _LARGEST:
        return None
    try:
        text = decode_text(file.read()).lstrip("\ufeff")
        delimiter = max("\t;,", key=text[:4096].partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        cells = [[cell.strip() for cell in line] for line in lines if any(line)]
    except (csv.Error, UnicodeError):
        return None
    if not cells:
        return None
    header = cells[0]
    file_column, label_column = named(header, _FILE_NAMES), named(header, LABEL_NAMES)
    split_column = named(header, _SPLIT_NAMES)
    has_header = not any(map(is_image, header))
    if len(header) == 2 and not (file_column and label_column):
        file_at = int(header[1] == file_column or header[0] == label_column or is_image(header[1]))
        label_at = 1 - file_at
    elif file_column and label_column:
        file_at, label_at = header.index(file_column), header.index(label_column)
    else:
        return None
    rows = []
    for line in cells[has_header:]:
        line += [""] * (len(header) - len(line))
        own_split = split_in(line[header.index(split_column)]) if split_column else UNDIVIDED
        rows.append(_Row(line[file_at], re.sub(r"^(\d+)\.0$", r"\1", line[label_at]), own_split or split))
    return _Table(where, rows, is_guess=label_column is None)


class _Images:
    """Finds the image that a row means. Rows leave out folders and endings, or come from another machine."""

    def __init__(self, root: Folder) -> None:
        self._by_stem: dict[str, list[Image]] = {}
        self.count = 0
        for name, location in self._all(root):
            parts = tuple(name.split("/"))
            self._by_stem.setdefault(parts[-1].rpartition(".")[0], []).append((parts, location))
            self.count += 1

    @staticmethod
    def _all(root: Folder) -> Iterator[tuple[str, Location]]:
        yield from root.images()
        if not root.contents.folders:
            for name, archive in sorted(root.contents.archives.items()):
                yield from archive.images(f"{name}/")

    def named_by(self, row: _Row) -> list[Image]:
        """Those that fit best: one, if all is well."""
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
    """Class folders with a list of them beside are read as class folders."""
    rows = [(table, row) for table in tables for row in table.rows if row.split in ("train", UNDIVIDED)]
    pairs = {(found[0][0][:-1], row.label) for _, row in rows if (found := images.named_by(row))}
    if not pairs:
        return True
    by_class = {(folder[-1:], label) for folder, label in pairs}
    is_guess = all(table.is_guess for table, _ in rows)
    if is_guess and len({name for name, _ in by_class}) > 1 and _are_classes(root):
        return True  # its second column may be anything, such as a caption
    is_same = len(by_class) == len({name for name, _ in by_class}) == len({label for _, label in by_class})
    adds_splits = len({row.split for table in tables for row in table.rows}) > 1
    return is_same and not (adds_splits and "train" not in split_folders(root.folders))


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
