"""Whether folders are classes. Splits, shards and the parts of a download look much the same from above."""

import re
from collections.abc import Callable
from itertools import islice

from tuner.train.data.files.archives import archive_stem
from tuner.train.data.files.tree import ArchiveFolder, Folder, is_image
from tuner.train.data.formats.split_names import split_folders, split_in
from tuner.train.errors import DataError, some_of

_PART = re.compile(r"(?i)(.*[-_. ])?(shard|part|chunk|batch|fold|split|images|data|of)[-_. ]?\d+")
_NUMBERED = re.compile(r"(?!n\d{8}$).*\d")  # ImageNet's class archives are called n01440764 and so on
NOT_CLASSES = re.compile(
    r"(?i)(jpeg)?images?|imgs?|masks?|annotations?|labels?|segmentations?(class|object)?|thumbnails|depth|data"
)
_EXPECTED = "expected a folder of images for each class, or a CSV with the columns file and label"


def is_numbered_archive(folder: Folder) -> bool:
    stem = archive_stem(folder.path.name) if isinstance(folder, ArchiveFolder) else None
    return bool(stem and _NUMBERED.fullmatch(stem))


def holding(root: Folder, wanted: Callable[[str], bool], most: int = 2) -> dict[str, Folder]:
    """The first few folders in `root` with such files in or below them."""
    found = ((name, folder) for name, folder in sorted(root.folders.items()) if folder.seems_to_hold(wanted))
    return dict(islice(found, most))


def holds_image_folders(root: Folder) -> bool:
    splits = [root.contents.folders[name] for name in split_folders(root.contents.folders).values()]
    return any(len(holding(folder, is_image)) > 1 for folder in splits or [root] if folder.contents.folders)


def check_classes(split: Folder, *, is_named: bool, is_paired: bool = False) -> None:
    """Refuse folders that are something else. In a split that `is_named` as one, classes may nest freely.

    Where it `is_paired` with one of the same folders, they may also be called `valid`, `test` or `part_1`.
    """
    names = sorted(split.folders)
    if reason := _why_not_classes(split, names, is_named, is_paired):
        raise DataError(f"{split.where}: {some_of(names, 4)} {reason}")


def _why_not_classes(split: Folder, names: list[str], is_named: bool, is_paired: bool) -> str | None:
    if len(names) < 2:
        return None
    if all(map(is_numbered_archive, split.folders.values())):
        fix = "if each is a class, unpack it into a folder of its own"
        return f"look like shards, but their images have no NAME.cls as in WebDataset; {fix}"
    if sum(bool(_PART.fullmatch(name)) for name in names) > max(1, len(names) / 2) and not is_paired:
        fix = "if they are classes, put the same ones in both train/ and val/"
        return f"look like the parts of a dataset, not like classes; {_EXPECTED}; {fix}"
    kinds = sum(bool(NOT_CLASSES.fullmatch(name)) for name in names)
    if kinds == len(names) or (kinds > max(1, len(names) / 2) and not is_paired):
        return f"look like kinds of files, not like classes; {_EXPECTED}"
    if is_paired and not any(isinstance(folder, ArchiveFolder) for folder in split.folders.values()):
        return None
    splits = [name for name in names if split_in(name)]
    if len(split_folders(names)) > 1 or len(splits) > max(1, len(names) / 2):
        return f"look like splits, not like classes; in each of train/ and val/, {_EXPECTED}"
    # `train` may be a class, like `bus`.
    if strays := [name for kind, name in split_folders(names).items() if kind != "train"]:
        return (
            f"mix classes with the split {strays[0]}; put the classes in train/, with {strays[0]}/ beside it"
        )
    if not is_named and (
        copy := next((name for name in names if _repeats(split.folders[name], names)), None)
    ):
        return f"are not all classes, since {copy} holds them again; give that folder, or move it away"
    nested = [folder for folder in holding(split, is_image).values() if _only_nests(folder)]
    if any(isinstance(folder, ArchiveFolder) for folder in nested):
        return "are archives of several folders each, not classes; give one, or unpack them into one folder"
    if not is_named and len(nested) > 1 and len(nested[0].folders.keys() & nested[1].folders.keys()) > 1:
        fix = f"give one, such as {nested[0].where}. If they are the classes, put them in a folder train/"
        return f"hold folders of the same names, so they look like several datasets; {fix}"
    return None


def _repeats(folder: Folder, classes: list[str]) -> bool:
    """Whether the folder is a second copy of the classes, as many downloads hold."""
    return len(folder.contents.folders.keys() & classes) > 1


def _only_nests(folder: Folder) -> bool:
    return not folder.has_images() and len(holding(folder, is_image)) > 1
