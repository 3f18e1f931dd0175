"""What a user would otherwise pass every time, and where their own files are."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tuner.space.schema.validation import validate_keys
from tuner.space.text.document import read_with_location

PROJECT_FILE = Path("tune.json")
KEYS = ("cluster", "account", "image", "data")


@dataclass(frozen=True)
class UserSettings:
    cluster: str | None = None
    account: str | None = None
    image: str | None = None
    data: str | None = None
    sources: dict[str, Path] = field(default_factory=dict, compare=False)  # the file that set each key


def config_folders() -> list[Path]:
    """The user's own folders. An earlier one wins."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "tune"
    chosen = os.environ.get("TUNE_CONFIG_DIR")
    return [Path(chosen).expanduser(), home] if chosen else [home]


def user_file() -> Path:
    return config_folders()[0] / "settings.json"


def load_settings() -> UserSettings:
    """The project's tune.json over the user's settings.json."""
    values: dict[str, str | None] = {}
    sources = {}
    for path in reversed([PROJECT_FILE, *(folder / "settings.json" for folder in config_folders())]):
        for key, value in read_settings(path).items():
            values[key] = _expand(value, path) if value and key in ("image", "data") else value or None
            sources[key] = path
    return UserSettings(**values, sources=sources)


def read_settings(path: Path) -> dict[str, str | None]:
    """One file's values as written; none when there is no such file."""
    if not path.is_file():
        return {}
    values, location = read_with_location(path)
    return validate_keys(values, dict.fromkeys(KEYS, str | None), location)


def _expand(text: str, file: Path) -> str:
    """A path with `~` and variables filled in, unless it exists as it is. A relative one starts at `file`."""
    if os.path.exists(file.parent / text):  # noqa: PTH110 - also false where it cannot be seen
        return str(file.parent / text)
    return os.path.expandvars(os.path.expanduser(text))  # noqa: PTH111
