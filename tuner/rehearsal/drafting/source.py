"""What a script is going to print and save, by its source, for one that is too slow to show it."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tuner.metrics.discovery.printed import series_in
from tuner.metrics.discovery.series import Series

LARGEST = 10**6
_PRINTERS = re.compile(r"print\w*|info|log\w*|write")
_SAVE = re.compile(r"(checkpoint|ckpt|last|latest|snapshot)[\d*_-]*\.(pt|pth|pth\.tar|ckpt)")
_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-+ #0-9.]*[dfgesri]")


def numbers_foreseen(script: Path) -> list[Series]:
    """Their values are made up, so only their names and patterns mean anything."""
    forms = list(_formats(_parsed(script)))
    texts = (_FIELD.sub(str(turn), form).replace("%%", "%") for turn in (1, 2) for form in forms)
    return series_in([line for text in texts for line in text.splitlines()])


def saves_foreseen(script: Path) -> list[str]:
    """Globs for the names in it that look like those of a checkpoint to continue from."""
    texts = (node for node in ast.walk(_parsed(script)) if isinstance(node, ast.Constant | ast.JoinedStr))
    names = (_FIELD.sub("*", _text(node)).rpartition("/")[2] for node in texts)
    return list(dict.fromkeys(f"**/{name}" for name in names if _SAVE.fullmatch(name)))


def _parsed(script: Path) -> ast.AST:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if script.suffix == ".py" and script.stat().st_size < LARGEST:
            return ast.parse(script.read_bytes())
    return ast.Module([], [])


def _formats(tree: ast.AST) -> Iterator[str]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args)
    for call in sorted(calls, key=lambda call: call.lineno):
        if _PRINTERS.fullmatch(getattr(call.func, "attr", None) or getattr(call.func, "id", "")):
            is_print = getattr(call.func, "id", "") == "print"
            yield " ".join(map(_text, call.args if is_print else call.args[:1]))


def _text(node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        return str(node.value)
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        return _text(node.left)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        return _text(node.func.value)
    return "{}"
