"""How much a trial may be given as copies, and which parts of a larger project to blame."""

import glob
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from tuner.common.errors import UserError
from tuner.common.wording import count, spell_bytes
from tuner.workspace.manifest import CODE_ENDINGS, Manifest

MOST_FILES, MOST_BYTES = 20_000, 200 * 10**6
LARGE_FILE = 10 * 10**6


def large_parts(manifest: Manifest, most_bytes: int, *, files_first: bool) -> dict[str, list[int]]:
    """The globs without which the project fits, each with the sizes of its files. Empty if it fits now.

    A part is a whole folder with no code in it, where there is one. `files_first` names large files singly.
    """
    files, size = len(manifest.copied), sum(manifest.copied.values())
    if files <= MOST_FILES and size <= most_bytes:
        return {}
    code = (name for name in manifest.copied if name.endswith(CODE_ENDINGS))
    with_code = {PurePath(), *(up for name in code for up in PurePath(name).parents)}
    parts = defaultdict(list)
    for name, its_size in manifest.copied.items():
        path = PurePath(name)
        if name.endswith(CODE_ENDINGS):
            part = glob.escape(path.parts[0])
        elif its_size > LARGE_FILE and (files_first or path.parent in with_code):
            part = glob.escape(name)
        elif path.parent in with_code:
            part = str(PurePath(glob.escape(str(path))).with_stem("*")) if path.suffix else glob.escape(name)
        else:
            part = glob.escape(str(next(up for up in reversed(path.parents) if up not in with_code)))
        parts[part].append(its_size)
    chosen = {}
    while parts and (files > MOST_FILES or size > most_bytes):
        weigh = len if files > MOST_FILES else sum
        part = max(parts, key=lambda each: weigh(parts[each]))
        chosen[part] = parts.pop(part)
        files, size = files - len(chosen[part]), size - sum(chosen[part])
    return chosen


def too_large(manifest: Manifest, parts: dict[str, list[int]], shared: Sequence[str]) -> UserError:
    listed = "".join(
        f"\n  {part}: {count(len(sizes), 'file')}, {spell_bytes(sum(sizes))}" for part, sizes in parts.items()
    )
    line = json.dumps([*shared, *parts], ensure_ascii=False)
    return UserError(
        f"{manifest.root}: too large to freeze, since each trial gets a copy of at most {MOST_FILES:,} files "
        f"and {spell_bytes(MOST_BYTES)}. Its large parts hold at least:{listed}\n"
        f'If trials only read them, add this to the entry\'s "program":\n  "share": {line}\n'
        'List under "omit" instead what they do not need, or would write to.'
    )
