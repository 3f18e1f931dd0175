"""The packages that a user's script cannot start without, read from its text."""

import ast
import sys
from pathlib import Path


def needed_packages(script: Path, project: Path) -> tuple[list[str], bool]:
    """The packages that a script and the project's modules under it import unconditionally.

    Also whether that is certain: a script that changes sys.path may find them anywhere.
    """
    packages: dict[str, None] = {}
    files, is_certain = [script], True
    for file in files:
        try:
            source = file.read_bytes()
            statements = ast.parse(source).body
        except (OSError, SyntaxError, ValueError):  # it may be for a newer Python than ours
            continue
        is_certain &= b"sys.path" not in source
        for name in _imported(statements):
            top = name.partition(".")[0]
            homes = [
                at for at in (script.parent, project) if (at / top).is_dir() or (at / f"{top}.py").exists()
            ]
            if homes:
                module = homes[0].joinpath(*name.split("."))
                files += [
                    path for path in (module.with_suffix(".py"), module / "__init__.py") if path not in files
                ]
            elif top not in sys.stdlib_module_names and top != "tuner":  # trials are given tuner.client
                packages[top] = None
    return list(packages), is_certain


def _imported(statements: list[ast.stmt]) -> list[str]:
    names = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names.append(statement.module)
    return names
