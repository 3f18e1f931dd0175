"""`tune init --from`: adds another tool's sweep to the parameters file, and keeps the rest as it is typed."""

from contextlib import suppress
from pathlib import Path

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.common.files import write_text
from tuner.programs.kinds import sweep_of
from tuner.search.next_entry import entries_as_text
from tuner.space.entries.entry import gather
from tuner.space.text.document import Location, read_document
from tuner.space.text.syntax import BadSyntax, parse
from tuner.space.text.wandb_sweep import convert


def import_sweep(source: Path, file: Path) -> tuple[str, list[str]]:
    """Returns the entry's name, and what the user must know."""
    name, entry, notes = convert(source)
    _, notes = sweep_of(gather({name: entry}, Location(str(source)), name), [], notes)
    text, before = entries_as_text({name: entry}), read_document(file) if file.exists() else {}
    if name in before and before[name] != parse(text)[0][name]:
        raise UserError(f"{file}: has another entry {name}; rename that, or give {source} another `name`")
    if name not in before:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file.resolve(), _with_entry(file, text, name) if file.exists() else text + "\n")
    return name, notes


def _with_entry(file: Path, entries: str, name: str) -> str:
    """It goes first. A comment above the file's own brace may hold braces too."""
    text, before = decode_text(file.read_bytes(), file), read_document(file)
    block = entries.removeprefix("{").removesuffix("\n}") + "," * bool(before)
    for index in (index for index, character in enumerate(text) if character == "{"):
        changed = text[: index + 1] + block + text[index + 1 :]
        with suppress(BadSyntax):
            if list(parse(changed.replace("\r\n", "\n"))[0]) == [name, *before]:
                return changed
    raise UserError(f"{file}: cannot add to it; paste this in yourself:\n{block}")
