"""Finding run folders, and checking that this release can read them."""

import os
from collections.abc import Iterable
from pathlib import Path

from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import names_in, read_json, write_json

FORMAT = 2  # raise it whenever the workers of the last release could misread what this one writes
FORMAT_FILE = "format.json"


def output_root() -> Path:
    return Path(os.environ.get("TUNE_RUNS") or "runs").expanduser()


def resolve_out(text: str) -> Path:
    """The folder that an OUT names. One with a slash is a path; a bare name lies under the output root."""
    if not text.strip():
        raise UserError("OUT is empty; give a name such as my_sweep, or a path such as ./runs/my_sweep")
    is_path = "/" in text or text in (".", "..")
    # Not resolve(): a link such as ~/scratch keeps the name that the user knows.
    return Path(os.path.abspath(Path(text).expanduser() if is_path else output_root() / text))  # noqa: PTH100


def is_run_folder(path: Path) -> bool:
    return (path / FORMAT_FILE).is_file()


def run_folders() -> list[Path]:
    """The run folders under the output root, newest first."""
    root = output_root().absolute()
    folders = [path for path in root.iterdir() if is_run_folder(path)] if root.is_dir() else []
    return sorted(folders, key=lambda path: path.stat().st_mtime, reverse=True)


def is_outdated(folder: Path) -> bool:
    """Whether it is a run folder that only earlier releases have written to."""
    return is_run_folder(folder) and check_run_folder(folder) < FORMAT


def check_run_folder(folder: Path) -> int:
    """The folder's format. Raises UserError if this release cannot read it."""
    try:
        marker = read_json(folder / FORMAT_FILE)
    except ValueError:
        marker = {}
    if marker is None:
        hint = did_you_mean(folder.name, (path.name for path in run_folders()))
        what = "not a run folder" if folder.exists() else "no such run folder"
        raise UserError(f"{folder}: {what}{hint or '; `tune status` lists those there are'}")
    found = marker.get("format") if isinstance(marker, dict) else None
    if not isinstance(found, int):
        raise UserError(f'{folder / FORMAT_FILE}: damaged; it should hold {{"format": {FORMAT}}}')
    if found > FORMAT:
        raise UserError(
            f"{folder}: run folder format {found} is newer than this tune's {FORMAT}; upgrade tune"
        )
    return found


def create_run_folder(folder: Path) -> None:
    if is_run_folder(folder):
        check_run_folder(folder)
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / FORMAT_FILE, {"format": FORMAT})


def numbered(folder: Path | str, prefix: str = "") -> list[int]:
    """The numbers of the entries named PREFIX<number>, in order."""
    return numbers_among(names_in(folder), prefix)


def numbers_among(names: Iterable[str], prefix: str) -> list[int]:
    tails = (name[len(prefix) :] for name in names if name.startswith(prefix))
    return sorted(int(tail) for tail in tails if tail.isdecimal())
