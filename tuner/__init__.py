"""Hyperparameter search on Slurm.

The names of `tuner.api` are loaded on first use, because pandas is slow to import and images lack it.
"""

from typing import TYPE_CHECKING, Any

from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.api import Submitted, add, curves, importance, promote, resume, stop, submit, trials, wait

__all__ = [
    "Submitted",
    "UserError",
    "add",
    "curves",
    "importance",
    "promote",
    "resume",
    "stop",
    "submit",
    "trials",
    "wait",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("tuner.api"), name)


def __dir__() -> "list[str]":  # in quotes for an image's older Python, which imports tuner.client
    return list(__all__)
