"""What the shell offers on Tab. Attach one with `autocompletion=`. A failure offers nothing."""

from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from tuner.common.errors import UserError


def entries(context: typer.Context, incomplete: str) -> list[str]:
    from tuner.space.entries.load import entry_names

    path = Path(context.params.get("params") or "models/parameters.json")
    return _starting_with(incomplete, lambda: entry_names(path))


def clusters(incomplete: str) -> list[str]:
    from tuner.cluster.profiles.files import profile_files

    return _starting_with(incomplete, lambda: sorted(name for name in profile_files() if name[0] != "_"))


def run_folders(incomplete: str) -> list[str]:
    from tuner.store import paths

    if "/" in incomplete:
        folder = incomplete[: incomplete.rindex("/") + 1]
        inside = Path(folder).expanduser()
        return _starting_with(
            incomplete, lambda: sorted(folder + path.name for path in inside.iterdir() if path.is_dir())
        )
    return _starting_with(incomplete, lambda: [folder.name for folder in paths.run_folders()])


def _starting_with(incomplete: str, names: Callable[[], Iterable[str]]) -> list[str]:
    try:
        return [name for name in names() if name.startswith(incomplete)]
    except (UserError, OSError):
        return []
