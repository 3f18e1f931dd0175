"""Splits a shell script into commands and words, without running any of it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`"
_DOUBLE = rf'"(?:\\.|{_SUBSTITUTION}|[^"\\])*+"'
_WORD = rf"""(?:\\[^\n]|\\\n(?=\S)|'[^']*'|{_DOUBLE}|{_SUBSTITUTION}|"""
_WORD += r"""\$\{[^}]*\}|(?<==)\((?:[^()]|\([^()]*\))*\)|[^\s\\'"`;&|<>()])++"""
_TOKEN = re.compile(
    rf"(?P<blank>[ \t]+|\\\n|#[^\n]*)|(?P<redirect>\d*(?:&>>?|<<<|<<-?|[<>]&|>>|[<>]))"
    rf"|(?P<end>\n|;;?|&&|\|[|&]?|&|[()])|(?P<word>{_WORD})",
    re.DOTALL,
)
_PIECE = re.compile(
    rf"""\\(?P<escaped>.)|'(?P<single>[^']*)'|(?P<double>{_DOUBLE})|(?P<computed>{_SUBSTITUTION})"""
    r"|\$(?P<name>[A-Za-z_]\w*|[\d@*])|\$\{(?P<braced>[^}]*)\}|(?P<plain>.)",
    re.DOTALL,
)
_IN_DOUBLE = re.compile(
    rf"""\\(?P<escaped>[$`"\\\n])|(?P<computed>{_SUBSTITUTION})"""
    r"|\$(?P<name>[A-Za-z_]\w*|[\d@*])|\$\{(?P<braced>[^}]*)\}|(?P<plain>.)",
    re.DOTALL,
)
_OPENERS = ("if", "for", "while", "until", "case", "select", "{")
_CLOSERS = ("fi", "done", "esac", "}")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)

# Within a word, these stand around shell text whose value is known only in the job.
OPEN, CLOSE = "\x01", "\x02"
LEFT_TO_SHELL = re.compile(f"{OPEN}([^{CLOSE}]*){CLOSE}")


class UnreadableShell(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass
class ShellCommand:
    line: int
    start: int  # in the script's text
    end: int
    words: list[str]  # as typed, without redirections
    redirections: list[str]
    ending: str  # such as a line break, `&&` or `|`
    is_nested: bool  # it is part of a condition, loop, function or subshell


def commands_in(text: str) -> Iterator[ShellCommand]:
    at = start = end = depth = brackets = 0
    words: list[str] = []
    redirections: list[str] = []
    is_redirecting, here_documents = False, []
    text += "\n"
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            raise UnreadableShell(text.count("\n", 0, at) + 1)
        start = start if words or redirections else at
        at = token.end()
        if token["redirect"]:
            redirections.append(token[0])
            is_redirecting = True
        elif token["word"] and is_redirecting:
            here_documents += [token[0].strip("'\"\\")] * (redirections[-1] in ("<<", "<<-"))
            redirections[-1] += token[0]
            is_redirecting, end = False, at
        elif token["word"]:
            words.append(token[0].replace("\\\n", ""))
            end = at
        elif token["end"]:
            while token[0] == "\n" and here_documents:
                last = re.compile(rf"(?m)^\s*{re.escape(here_documents.pop(0))}$").search(text, at)
                at = end = last.end() if last else len(text)
            opening = [word for word in words[:3] if word not in ("then", "do", "else", "!")][:1]
            depth += bool(set(opening) & {*_OPENERS}) or (words[:1] == ["function"] and "{" in words)
            if words:
                is_nested = depth > 0 or brackets > 0 or token[0] == "("
                line = text.count("\n", 0, start) + 1
                yield ShellCommand(line, start, end, words, redirections, token[0], is_nested)
            depth -= bool(set(opening) & {*_CLOSERS})
            brackets = max(0, brackets + (token[0] == "(") - (token[0] == ")"))
            words, redirections = [], []


def expanded(word: str, variables: Mapping[str, list[str] | None], *, splits: bool = True) -> list[str]:
    """The arguments that a word becomes. `variables` has None for those whose value only the job knows."""
    results, is_quoted = [""], False
    for text, in_quotes in _pieces(re.sub(r"^~(?=/|$)", "$HOME", word), variables, _PIECE):
        is_quoted |= in_quotes and (isinstance(text, str) or bool(text))
        if isinstance(text, list) and splits and not in_quotes:
            text = re.findall(rf"(?:{OPEN}[^{CLOSE}]*{CLOSE}|\S)+", " ".join(text))  # noqa: PLW2901
        first, *rest = [text] if isinstance(text, str) else text or [""]
        results[-1] += first
        results += rest
    return [each for each in results if each or is_quoted]


def _pieces(
    text: str, variables: Mapping[str, list[str] | None], pattern: re.Pattern[str]
) -> Iterator[tuple[str | list[str], bool]]:
    """A word's pieces. Each is text or a variable's values, with whether it stood in quotes."""
    in_quotes = pattern is _IN_DOUBLE
    if in_quotes and not text:
        yield "", True
    for piece in pattern.finditer(text):
        kind = piece.lastgroup or ""
        if kind == "double":
            yield from _pieces(piece[0][1:-1], variables, _IN_DOUBLE)
        elif kind in ("name", "braced"):
            value = _value(piece[kind], variables)
            yield OPEN + piece[0] + CLOSE if value is None else value, in_quotes
        elif kind == "computed":
            yield OPEN + piece[0] + CLOSE, in_quotes
        else:
            yield piece[kind], in_quotes or kind == "single"


def _value(inside: str, variables: Mapping[str, list[str] | None]) -> list[str] | None:
    """The value of `${NAME}`, `${NAME[@]}` or `${NAME:-default}`."""
    found = re.fullmatch(r"([\w@*]+)(?:\[[@*]\])?(?::?[-=](.*))?", inside)
    if not found:
        return None
    name, default = found.groups()
    is_unset = variables.get(name) == [] or (name not in variables and not name.startswith("SLURM"))
    return (
        expanded(default, variables, splits=False)
        if default is not None and is_unset
        else variables.get(name)
    )
