"""How a trial gets hold of a function: by importing its name, or else from a pickle."""

import hashlib
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, SimpleNamespace
from typing import Any

from tuner.common.errors import UserError

PICKLE = "function/function.pickle"
LARGEST_PICKLE = 10**8


@dataclass(frozen=True)
class Named:
    reference: str  # MODULE:NAME, and for a pickle @ and a digest of its code
    files: dict[str, bytes] = field(default_factory=dict)  # to be frozen


def name_of(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, partial) else function
    return getattr(inner, "__name__", type(inner).__name__).strip("<>")


def named(function: Callable[..., Any], project: Path) -> Named:
    module, path = getattr(function, "__module__", None) or "", getattr(function, "__qualname__", "<>")
    file = getattr(sys.modules.get(module), "__file__", None)
    if module != "__main__" and file and _is_found_from(project, module, Path(file)):
        found: Any = sys.modules[module]
        for name in path.split("."):
            found = getattr(found, name, None)
        if found is function:
            return Named(f"{module}:{path}")
    return Named(f"__main__:{name_of(function)}@{_digest(function)}", _pickled(function, module, project))


def _is_found_from(project: Path, module: str, file: Path) -> bool:
    """Whether a trial could import the module: from the project, or because it is installed."""
    place = project.resolve().joinpath(*module.split("."))
    return (
        file.resolve() in (place.with_suffix(".py"), place / "__init__.py") or "site-packages" in file.parts
    )


def _pickled(function: Callable[..., Any], module_name: str, project: Path) -> dict[str, bytes]:
    import cloudpickle

    module = sys.modules.get(module_name)
    file = getattr(module, "__file__", None)
    is_out_of_reach = (
        file and module_name != "functools" and not _is_found_from(project, module_name, Path(file))
    )
    try:
        if is_out_of_reach:
            cloudpickle.register_pickle_by_value(module)
        content = cloudpickle.dumps(function)
    except Exception as error:  # whatever its objects raise
        raise UserError(
            f"{name_of(function)} uses something that cannot be sent to a job ({error}); "
            "create that inside the function"
        ) from None
    finally:
        if is_out_of_reach:
            cloudpickle.unregister_pickle_by_value(module)
    if len(content) > LARGEST_PICKLE:
        raise UserError(
            f"{name_of(function)} uses {len(content) // 10**6:,} MB of variables from around it, and "
            f"{LARGEST_PICKLE // 10**6} MB is the most; have it load the data from a file"
        )
    library = Path(cloudpickle.__file__).parent.glob("*.py")  # the image may lack it, or have another
    version = "{}.{}\n".format(*sys.version_info).encode()
    return {PICKLE: version + content} | {
        f"function/cloudpickle/{py.name}": py.read_bytes() for py in library
    }


def _digest(function: Any) -> str:
    """A digest of a function's code, of those beside it that it calls, and of settings that it uses.

    The pickle itself differs from one run of a notebook to the next.
    """
    return hashlib.sha256(repr(_described(function, set())).encode()).hexdigest()[:8]


def _described(value: Any, seen: set[int]) -> Any:
    if isinstance(value, int | float | str | bytes | None):
        return value
    if isinstance(value, PurePath | Enum | range):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(repr(_described(part, seen)) for part in value)
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, type) and value.__module__ == "__main__":
        parts = [part for name, part in vars(value).items() if callable(part) or not name.startswith("_")]
    elif hasattr(value, "__code__") and (len(seen) == 1 or value.__module__ == "__main__"):
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *enclosed]
    elif type(value).__module__ == "__main__" or isinstance(value, SimpleNamespace | Namespace):
        parts = [type(value), getattr(value, "__dict__", None)]
    else:
        return type(value).__name__
    return [_described(part, seen) for part in parts]


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]
