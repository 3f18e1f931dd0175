"""A trial's `sitecustomize`: what Python would import from the user's project comes from the trial's copy.

That covers an editable install, `sys.path.insert` with an absolute path, and `os.chdir` into the project.
It also starts the recording of what the program's parser receives.
"""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any


def _in_copy(path: Any) -> Any:
    """The trial's own counterpart of a path in the project; the path itself if it has none."""
    try:
        name = Path(path).resolve().relative_to(os.environ["TUNE_PROJECT_DIR"])
    except (TypeError, ValueError, OSError, KeyError):
        return path
    copy = Path(os.environ["TUNE_WORK_DIR"]).resolve()
    options = (
        copy / name,
        Path(f"{copy / name}.py"),
    )  # an editable install names a module without its ending
    is_own = any(each.exists() and each.resolve() == each for each in options)
    return str(copy / name) if is_own else path


def _find_in_copy(entry: str) -> Any:
    moved = _in_copy(entry)
    if moved != entry:
        for hook in sys.path_hooks[1:]:
            try:
                return hook(moved)
            except ImportError:
                continue
    raise ImportError


def _redirect() -> None:
    sys.path_hooks.insert(0, _find_in_copy)
    sys.path_importer_cache.clear()
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools's finder, for a project without a src folder
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: _in_copy(path) for package, path in mapping.items()})
    chdir = os.chdir
    os.chdir = lambda path: chdir(_in_copy(path))
    os.chdir(Path.cwd())


def _load(name: str) -> Any:
    """A module of the client's, by its path: importing `tuner` here would hide a `tuner.py` of the user's."""
    file = Path(__file__).parent / "tuner" / "client" / f"{name}.py"
    spec: Any = importlib.util.spec_from_file_location(f"_tune{name}", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _run_hidden_sitecustomize() -> None:
    """Run the environment's own `sitecustomize`, since Python imports only the first of that name."""
    others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    if "TUNE_PROJECT_DIR" in os.environ:
        _redirect()
    if "TUNE_RECEIVED" in os.environ:
        _parsers = _load("_parsers")
        _parsers.install()
        if "TUNE_REHEARSAL" in os.environ:
            _load("_rehearsal").install(_parsers)
    _run_hidden_sitecustomize()
