"""Which split a file or a folder belongs to, by its name."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from tuner.train.data.files.tree import Folder
from tuner.train.errors import DataError, some_of

T = TypeVar("T")
UNDIVIDED = ""
_SPLITS = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "valset"], "val"),
    **dict.fromkeys(["test", "testing", "testset"], "test"),
}
_PLAIN_NAMES = _SPLITS | {"ilsvrc2012_img_train": "train", "ilsvrc2012_img_val": "val"}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def split_in(name: str) -> str:
    """`train` for `imagenet1k-train-0000` and `trainLabels`. UNDIVIDED if it names none, or several."""
    found = {_SPLITS[word] for word in _words(name) if word in _SPLITS}
    return found.pop() if len(found) == 1 else UNDIVIDED


def split_called(value: str) -> str:
    """As `split_in`, for a value in a column of splits, where `dev` can mean nothing else."""
    return "val" if value.lower() in ("dev", "eval") else split_in(value)


def split_folders(names: Iterable[str]) -> dict[str, str]:
    """The name of each split's folder.

    `seg_train` is one only beside the like of `seg_test`, since `bullet train` and `test tube` are classes.
    """
    lowered = {name.lower(): name for name in names}
    plain = {split: lowered[name] for name, split in reversed(_PLAIN_NAMES.items()) if name in lowered}
    families: dict[tuple[str, ...], dict[str, str]] = {}
    for name in lowered.values():
        if split := split_in(name):
            rest = tuple(word for word in _words(name) if word not in _SPLITS)
            families.setdefault(rest, {})[split] = name
    whole = [family for family in families.values() if "train" in family and len(family) > 1]
    return whole[0] if not plain and len(whole) == 1 else plain


def parts_by_split(
    root: Folder, parts_in: Callable[[Folder], Mapping[str, T]]
) -> tuple[dict[str, list[T]], list[str]]:
    """The parts of each split, and notes. They lie in `train/` and so on, or are named for their split."""
    folders = split_folders(root.contents.folders)
    inner = {split: parts_in(root.contents.folders[name]) for split, name in folders.items()}
    found = {split: [parts[name] for name in sorted(parts)] for split, parts in inner.items() if parts}
    if found:
        return found, []
    parts = parts_in(root)
    for name in sorted(parts):
        found.setdefault(split_in(name), []).append(parts[name])
    notes = [note for split in found if split and (note := _about_mixture(root, split, parts))]
    if UNDIVIDED not in found or len(found) == 1:
        return found, notes
    del found[UNDIVIDED]
    others = some_of([name for name in sorted(parts) if not split_in(name)], 3)
    return found, [*notes, f"{root.where}: {others} belong to no split by their names, and are left out"]


def _about_mixture(root: Folder, split: str, names: Iterable[str]) -> str | None:
    """A note where a split joins parts such as `test` and `test_corrupted`, which may be unmeant."""
    series = sorted(
        {re.split(r"[-_]?\d{2,}|[-_]?\d*\.\w+$", name)[0] for name in names if split_in(name) == split}
    )
    if len(series) < 2:
        return None
    return f"{root.where}: {some_of(series, 4)} are read together as the {split} split; move away what is not"


def check_complete(root: Folder, names: list[str]) -> None:
    """Refuse a download that stopped early, where names such as `train-00003-of-00294` tell."""
    totals = {int(match[1]) for name in names if (match := re.search(r"\d-of-(\d+)", name))}
    if len(totals) == 1 and len(names) < (total := totals.pop()):
        what = f"holds {len(names):,} of the {total:,} files like {names[0]}"
        fix = "download the rest or, to use only these, take `-of-` out of their names"
        raise DataError(f"{root.where}: {what}; {fix}")
