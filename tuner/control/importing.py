"""Adds an entry to the parameters file, such as another tool's sweep, and keeps the rest as it is typed."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.common.files import replacing, write_text
from tuner.programs.kinds import sweep_of
from tuner.search.next_entry import entries_as_text
from tuner.space.entries.entry import gather
from tuner.space.text.document import Location, read_document
from tuner.space.text.syntax import BadSyntax, parse
from tuner.space.text.wandb_sweep import convert

_CLOSING = re.compile("}")


def import_sweep(source: Path, file: Path) -> tuple[str, list[str]]:
    """Returns the entry's name, and what the user must know."""
    name, entry, notes = convert(source)
    _, notes = sweep_of(gather({name: entry}, Location(str(source)), name), [], notes)
    text, before = entries_as_text({name: entry}), read_document(file) if file.exists() else {}
    if name in before and before[name] != parse(text)[0][name]:
        raise UserError(f"{file}: has another entry {name}; rename that, or give {source} another `name`")
    if name not in before:
        add_entry(file, name, entry)
    return name, notes


def add_entry(file: Path, name: str, entry: dict[str, Any]) -> None:
    """It takes the place of an entry of that name, or else goes first. All other bytes stay as they are."""
    block = entries_as_text({name: entry})
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file, block + "\n")
        return
    data, before = file.read_bytes(), read_document(file)
    text, wanted = decode_text(data, file), parse(block)[0]
    block = block.removeprefix("{").removesuffix("\n}").replace("\n", "\r\n" if "\r\n" in text else "\n")
    if name in before:
        keys = re.finditer(rf"""["'“]?{re.escape(name)}["'”]?\s*:""", text)
        spans = ((key.start(), end.end()) for key in keys for end in _CLOSING.finditer(text, key.end()))
        block, wanted = block.lstrip(), before | wanted
    else:  # a comment above the file's own brace may hold braces too
        spans = ((brace.end(), brace.end()) for brace in re.finditer("{", text))
        block, wanted = block + "," * bool(before), wanted | before
    for start, end in spans:
        changed = text[:start] + block + text[end:]
        with suppress(BadSyntax):
            if list(parse(re.sub(r"\r\n?", "\n", changed))[0].items()) == list(wanted.items()):
                with replacing(file.resolve(), mode=file.stat().st_mode & 0o777) as new:
                    new.write(_encoded_as(changed, text, data))
                return
    raise UserError(f"{file}: cannot add to it; paste this in yourself:\n{block}")


def _encoded_as(changed: str, text: str, data: bytes) -> bytes:
    """In the encoding in which `text` is `data`, with its byte order mark if it has one."""
    for encoding, mark in product(("utf-8", "cp1252", "utf-16-le", "utf-16-be"), ("", "\ufeff")):
        with suppress(UnicodeError):
            if (mark + text).encode(encoding) == data:
                return (mark + changed).encode(encoding)
    return changed.encode()
