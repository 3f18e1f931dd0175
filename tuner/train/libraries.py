"""Refuses by name an image or environment whose libraries are missing or too old."""

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tuner.common.errors import UserError
from tuner.train import LEAST

FIX = "install them with `pip install 'tune-slurm[train]'`, or use an image that has them"


@contextmanager
def uncollected() -> Iterator[None]:
    """A context without garbage collection, which only slows a large import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_torch() -> None:
    """Check the trainer's libraries and import torch, as quickly as that can be done."""
    if missing := [name for name in LEAST if find_spec(name) is None]:
        names = ", ".join(missing).replace("PIL", "Pillow")
        raise UserError(f"Image error: the trainer needs {names}, which {sys.executable} lacks; {FIX}")
    if "torch" not in sys.modules:
        try:
            with uncollected():
                import torch  # noqa: F401
        except (ImportError, OSError) as error:
            raise UserError(f"Image error: {sys.executable} cannot import torch: {error}") from None
    for name, least in LEAST.items():
        found = _version(name)
        if found and tuple(map(int, re.findall(r"\d+", found)[:2])) < least:
            fix = f"the trainer needs {least[0]}.{least[1]} or later, so upgrade it or use a newer image"
            raise UserError(f"Image error: {name.replace('PIL', 'Pillow')} {found} is too old; {fix}")


def _version(name: str) -> str | None:
    if name != "torchvision":
        return getattr(__import__(name), "__version__", None)
    from importlib import metadata  # importing torchvision itself takes seconds

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
