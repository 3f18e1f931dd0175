"""Parses JSON as people type it, and remembers the line of every value.

JSON5 libraries refuse Python's `True` and `#` comments, and word their errors for parser authors.
"""

import json
import math
import re
from bisect import bisect_right
from typing import Any

KeyPath = tuple[str | int, ...]

_DEEPEST = 50
_BLANK = re.compile(r"(?:[\s\ufeff\u200b-\u200f\u2060]+|(?://|#|```)[^\n]*|/\*.*?\*/)*", re.DOTALL)
_CLOSING_QUOTES = {'"': '"', "'": "'", "“": '”“"', "”": '”“"', "„": "“”", "‘": "’‘'", "’": "’‘'"}
_BARE_KEY = re.compile(r"[^\W\d][\w.-]*")
_WORD = re.compile(r"""(?:[^\s,\[\]{}"'#/\ufeff\u200b]|/(?![/*]))+""")
_UNQUOTED_TEXT = re.compile(r"[^,\[\]{}]+")
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"[+-]?(?!0[0-9_])(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_COMMENT_KEY = re.compile(r"//|#|[_$]+comment|\$schema$")
_ESCAPE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt'])""")


class BadSyntax(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def read_number(text: str) -> int | float | None:
    """The finite number that the text spells. `007` is none: it is more likely a label."""
    text = text.strip().replace("−", "-").replace("–", "-")
    if len(text) > 300 or not _NUMBER.fullmatch(text):
        return None
    number = float(text) if re.search("[.eE]", text) else int(text)
    return number if math.isfinite(number) else None


def parse(text: str, *, unquoted_text: bool = False) -> tuple[Any, dict[KeyPath, int]]:
    """The value, and the line of each of its parts. `unquoted_text` is for what a shell has unquoted."""
    parser = _Parser(text, unquoted_text)
    value = parser.value(())
    if parser.peek():
        raise parser.error("there is more after the last closing bracket; is there one } too many above?")
    return value, parser.lines


class _Parser:
    def __init__(self, text: str, unquoted_text: bool) -> None:
        self.text = text
        self.unquoted_text = unquoted_text
        self.at = 0
        self.lines: dict[KeyPath, int] = {}
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def line(self, at: int | None = None) -> int:
        return bisect_right(self.line_starts, self.at if at is None else at)

    def error(self, problem: str, at: int | None = None) -> BadSyntax:
        return BadSyntax(self.line(at), problem)

    def peek(self) -> str:
        """Skip blanks and comments. The next character, or nothing at the end."""
        self.take(_BLANK)
        if self.text.startswith("/*", self.at):
            raise self.error("this comment is never closed; end it with */")
        if self.text.startswith(("<<<<<<<", "=======", ">>>>>>>"), self.at):
            raise self.error("this is the marker of a merge conflict; resolve the conflict")
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def found(self) -> str:
        rest = self.text[self.at : self.at + 30].partition("\n")[0].rstrip()
        return repr(rest) if rest else "the end"

    def value(self, keys: KeyPath) -> Any:
        first = self.peek()
        self.lines.setdefault(keys, self.line())
        if len(keys) > _DEEPEST:
            raise self.error(f"brackets are nested more than {_DEEPEST} deep; remove some")
        if first == "{":
            return self.object(keys)
        if first == "[":
            return self.array(keys)
        return self.string() if first in _CLOSING_QUOTES else self.word()

    def object(self, keys: KeyPath) -> dict[str, Any]:
        opened, members = self.open(), {}
        while not self.closes("}", opened):
            line, key = self.line(), self.key()
            if key in members:
                first = self.lines[(*keys, key)]
                raise BadSyntax(line, f"the key {key!r} is repeated (first on line {first}); keep only one")
            self.lines[(*keys, key)] = line
            value = self.value((*keys, key))
            if not _COMMENT_KEY.match(key):
                members[key] = value
            self.comma("}", opened)
        return members

    def array(self, keys: KeyPath) -> list[Any]:
        opened = self.open()
        items: list[Any] = []
        while not self.closes("]", opened):
            items.append(self.value((*keys, len(items))))
            self.comma("]", opened)
        return items

    def open(self) -> int:
        self.at += 1
        return self.at - 1

    def closes(self, bracket: str, opened: int) -> bool:
        following = self.peek()
        if following != bracket and following in ("", "]", "}"):
            raise self.unclosed(bracket, opened)
        self.at += following == bracket
        return following == bracket

    def unclosed(self, bracket: str, opened: int) -> BadSyntax:
        where = f"before {self.found()} on line {self.line(min(self.at, len(self.text.rstrip())))}"
        return self.error(
            f"this {self.text[opened]} is not closed {where}; add the missing {bracket}", opened
        )

    def comma(self, bracket: str, opened: int) -> None:
        value_end = self.at
        following = self.peek()
        if following == ",":
            self.at += 1
        elif following == ":" and bracket == "]":
            raise self.unclosed(bracket, opened)
        elif following not in ("", "]", "}"):
            later = self.line() != self.line(value_end)
            place = (
                f"at the end of this line, before line {self.line()}" if later else f"before {self.found()}"
            )
            raise self.error(f"a comma is missing; add one {place}", value_end)

    def key(self) -> str:
        first = self.peek()
        key = self.string() if first in _CLOSING_QUOTES else self.take(_BARE_KEY)
        if not key and first not in _CLOSING_QUOTES:
            fix = "write decimals with a point, and several values in [ ]"
            fix = fix if first.isdigit() else "remove it" if first == "," else 'write "key": value'
            raise self.error(f"expected a key, found {self.found()}; {fix}")
        key_end = self.at
        if self.peek() != ":":
            raise self.error(f'a colon is missing after {key!r}; write "key": value', key_end)
        self.at += 1
        return key

    def string(self) -> str:
        start = self.open()
        closing, pieces = _CLOSING_QUOTES[self.text[start]], []
        while (character := self.text[self.at : self.at + 1]) not in ("", "\n", *closing):
            if character != "\\":
                pieces.append(character)
                self.at += 1
            elif escape := self.take(_ESCAPE):
                pieces.append("'" if escape == "\\'" else json.loads(f'"{escape}"'))
            else:
                raise self.error(f"a lone backslash at {self.found()}; write two (\\\\) to mean one")
        if character in ("", "\n"):
            raise self.error(f"a quote is not closed on this line; add the missing {closing[0]}", start)
        self.at += 1
        try:  # joins the two escapes that spell one emoji
            text = "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise self.error("this text has half of a \\u pair; write the character itself") from None
        if "\0" in text:
            raise self.error("this text has a NUL character, which no program can be given; remove it")
        return text

    def word(self) -> Any:
        word = self.take(_UNQUOTED_TEXT if self.unquoted_text else _WORD).strip()
        if not word:
            raise self.error(f"expected a value, found {self.found()}; add the value or remove the comma")
        if word.lower() in _CONSTANTS and word != "none":  # none is the value of several settings
            return _CONSTANTS[word.lower()]
        if (number := read_number(word)) is not None:
            return number
        if self.unquoted_text:
            return word
        raise self.error(f"{word!r} is not a value; {_mend_word(word)}")


def _mend_word(word: str) -> str:
    if re.fullmatch(r"[+-]?(nan|inf|infinity|[\d.]+e\+?\d+)", word, re.IGNORECASE):
        return "use a finite number"
    if re.fullmatch(r"0\d+", word):
        return "write decimals with a point (0.01), and no leading zeros"
    if word.startswith("("):
        return "write a list in [ ]"
    if word.endswith(";"):
        return "separate values with commas"
    return "write a plain number such as 4e-05, or put text in quotes"
