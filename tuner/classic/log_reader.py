"""Reads the classic tuner's log.txt, as it was left by a killed job or saved by an editor."""

import re
import unicodedata
from pathlib import Path

from tuner.classic import log
from tuner.common.errors import UserError
from tuner.metrics.records import Row

COLUMNS = {re.sub("[^a-z]", "", name.lower()): key for name, key in log.COLUMNS.items()}
_SIX_DECIMALS = re.compile(r".*[.,]\d{6}|-?(nan|inf)", re.IGNORECASE)


def read_log(path: Path) -> tuple[list[Row], int]:
    """The rows, numbered as epochs, and how many lines were damaged."""
    lines = [line for line in _text(path).splitlines() if _has_content(line)]
    start = next((n for n, line in enumerate(lines) if "validacc" in _letters(line)), None)
    if start is None:
        if not lines or (len(lines) == 1 and "".join(COLUMNS).startswith(_letters(lines[0]) or "?")):
            return [], 0  # killed before the header was out
        raise UserError(f"{path}: no header line with the column `Valid Acc.`")
    header = lines[start]
    separator = next((mark for mark in "\t;,|" if mark in header), None)
    names = header.split(separator) if separator else re.findall("|".join(COLUMNS), _letters(header))
    keys = [COLUMNS.get(_letters(name)) for name in names]
    body = [line for line in lines[start + 1 :] if _letters(line) != _letters(header)]
    if body and _ends_early(body, header):
        body.pop()
    rows = [_row(line.split(separator), keys) for line in body]
    damaged = rows.count(None)
    if damaged > 1 and damaged == len(rows):
        raise UserError(f"{path}: the rows should hold a number under each column, as `{body[0]}` does not")
    return [{"epoch": epoch} | row for epoch, row in enumerate(rows, 1) if row], damaged


def _text(path: Path) -> str:
    # A killed job leaves stray bytes, which must cost their own row only. Without NULs, UTF-16 reads too.
    text = path.read_text("utf-8-sig", errors="replace")
    return unicodedata.normalize("NFKC", text).replace("\0", "")


def _has_content(line: str) -> bool:
    return any(map(str.isalnum, line)) and not re.match(r"\s*#+ [^\t]*$", line)  # a comment is no row


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def _ends_early(body: list[str], header: str) -> bool:
    """Whether the last row was cut inside a number, where `7` would pass for `71.250000`."""
    *earlier, last = body
    if last.endswith("\t") or _SIX_DECIMALS.fullmatch(last.strip()):
        return False
    if not earlier:
        return header.endswith("\t")
    return all(line.endswith("\t") or _SIX_DECIMALS.fullmatch(line.strip()) for line in earlier)


def _row(fields: list[str], keys: list[str | None]) -> Row | None:
    if any(text.strip() for text in fields[len(keys) :]):
        return None  # two rows glued together
    try:
        return {key: float(fields[n].strip(' "').replace(",", ".")) for n, key in enumerate(keys) if key}
    except (ValueError, IndexError):
        return None
