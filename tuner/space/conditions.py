"""Conditions such as `batch_size / accumulate <= 512`, and formulas such as `lr / 10`.

They are parsed into a tree, and never executed.
"""

import ast
import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from tuner.common.errors import UserError

LONGEST = 300  # characters, which also bounds the depth of the tree
MOST = 50  # conditions in one list

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
_ORDERS: dict[type, int] = {
    ast.Lt: -1,
    ast.LtE: -1,
    ast.Gt: 1,
    ast.GtE: 1,
}  # the sign that left - right needs
# Each with the fewest and the most arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., float], int, float]] = {
    "round": (lambda number, digits=0: round(number, int(digits)), 1, 2),
    "min": (min, 2, math.inf),
    "max": (max, 2, math.inf),
    "sqrt": (math.sqrt, 1, 1),
    "log": (math.log, 1, 2),
}
_WORDS = {"true": True, "false": False, "null": None}
_PARTS = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, *_ARITHMETIC),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.In, ast.NotIn, *_ORDERS),
    *(ast.Constant, ast.List, ast.Tuple, ast.Name, ast.Load, ast.Call),
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])([^\W\d]\w*(?:\.\w+)*)""")
# One key against unquoted text, as it is typed in a shell: state=failed,diverged or val/loss<0.1.
_SHORT = re.compile(
    r"\s*((?:(?!\s[-/]|\bnot )[^=!<>*+%()`])+?)\s*(==|!=|<=|>=|=|<|>)\s*(\S.*?)\s*", re.DOTALL
)
_SIGNS = {"=": ast.In, "==": ast.In, "!=": ast.NotIn, "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE}
_GRAMMAR = (
    "use numbers, quoted text, names, + - * / // % **, comparisons, and, or, not and in, "
    "or the functions round, min, max, sqrt and log"
)


class _Absent(Exception):
    """Raised where a formula uses a name that the values lack."""


class Formula:
    """An expression over named values, such as `lr / 10`. Raises UserError for text that cannot be read."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise UserError(f"is longer than {LONGEST} characters; split it into several")
        self.text = text
        self.names: list[str] = []
        try:
            self._tree = ast.parse(_TOKEN.sub(self._numbered, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            fix = "write == to compare" if re.search(r"[^<>=!]=[^=]", text) else _GRAMMAR
            raise UserError(f"cannot read `{text}`; {fix}") from None
        calls = [node for node in ast.walk(self._tree) if isinstance(node, ast.Call)]
        for node in ast.walk(self._tree):
            is_odd_value = isinstance(node, ast.Constant) and type(node.value) not in (int, float, str)
            is_stray = isinstance(node, ast.Name) and not re.fullmatch(r"_\d+|true|false|null", node.id)
            is_stray = is_stray and not any(node is call.func for call in calls)
            is_odd_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") not in _FUNCTIONS
            if not isinstance(node, _PARTS) or is_odd_value or is_stray or is_odd_call:
                raise UserError(f"`{text}` has more than a {type(self).__name__.lower()} may; {_GRAMMAR}")
        for call in calls:
            _, fewest, most = _FUNCTIONS[name := ast.unparse(call.func)]
            if not fewest <= len(call.args) <= most:
                wanted = f"{fewest}{'' if most == fewest else ' or more' if most > 2 else ' or 2'}"
                raise UserError(f"`{text}`: {name} takes {wanted} number{'s' * (most > 1)}")

    def _numbered(self, token: re.Match[str]) -> str:
        """A token as the parser sees it. A key may be any text, such as `val/acc`, so it becomes a number."""
        name = token[1] or token[2]
        if name is None or token[2] in ("and", "or", "not", "in"):
            return token[0]
        if token[2] in _FUNCTIONS and token.string[token.end() :].lstrip().startswith("("):
            return name
        if token[2] and name.lower() in (*_WORDS, "none"):
            return name.lower().replace("none", "null")
        if name not in self.names:
            self.names.append(name)
        return f"_{self.names.index(name)}"

    def value(self, values: Mapping[str, Any]) -> Any:
        """The formula's result for these values. Raises UserError where they give it none."""
        try:
            return _tidied(self._value(self._tree, values))
        except _Absent:
            why = "it needs a number where there is none"
        except TypeError as error:
            why = str(error)
        except ZeroDivisionError:
            why = "it divides by zero"
        except OverflowError:
            why = "the result is too large"
        except ValueError:
            why = "the result is no real number"
        raise UserError(f"cannot work out `{self.text}`: {why}; change it, or the values that it uses")

    def _truth(self, node: ast.expr, values: Mapping[str, Any]) -> bool | None:
        if isinstance(node, ast.BoolOp):
            decisive, answers = isinstance(node.op, ast.Or), []
            for part in node.values:
                answers.append(self._truth(part, values))
                if answers[-1] is decisive:
                    return decisive
            return None if None in answers else not decisive
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self._truth(node.operand, values)
            return None if inner is None else not inner
        try:
            if not isinstance(node, ast.Compare):
                return bool(self._value(node, values))
            sides = [self._value(side, values) for side in (node.left, *node.comparators)]
            return all(map(_compares, sides, node.ops, sides[1:]))
        except _Absent:
            return None
        except (ArithmeticError, ValueError):  # such as a division by zero
            return False

    def _value(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.List | ast.Tuple):
            return [self._value(item, values) for item in node.elts]
        if isinstance(node, ast.Name):
            if node.id in _WORDS:
                return _WORDS[node.id]
            if (name := self.names[int(node.id[1:])]) not in values:
                raise _Absent
            return values[name]
        if isinstance(node, ast.BinOp):
            left, right = (_number(self._value(side, values)) for side in (node.left, node.right))
            return _ARITHMETIC[type(node.op)](left, right)
        if isinstance(node, ast.Call):
            return _FUNCTIONS[ast.unparse(node.func)][0](
                *(_number(self._value(each, values)) for each in node.args)
            )
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -_number(self._value(node.operand, values))
        return self._truth(node, values)


class Condition(Formula):
    """A formula that is true or false."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if isinstance(self._tree, ast.BinOp | ast.Constant | ast.List | ast.Tuple | ast.Call):
            raise UserError(f"`{text}` is a value, not a condition; compare it with something, as in <= 512")

    @classmethod
    def from_command_line(cls, text: str) -> "Condition":
        """A condition of `--where`.

        It may have the short form `key=a,b`, in which text needs no quotes and commas mean "or".
        """
        short = _SHORT.fullmatch(text)
        if not short or re.search(r"\s(and|or)\s+\S+\s*[=!<>]", text):
            return cls(text)
        key, sign, wanted = short.groups()
        value: Any = _meanings(wanted)
        if _SIGNS[sign] in _ORDERS and not isinstance(value := _typed(wanted), float):
            raise UserError(f"`{sign}` needs a number, such as 0.1 or 1e-4")
        made = cls("key")
        made.text, made.names = text, [key]
        made._tree = ast.Compare(made._tree, [_SIGNS[sign]()], [ast.Constant(value)])
        return made

    def holds(self, values: Mapping[str, Any]) -> bool | None:
        """Whether the values meet it; None where that depends on an absent name.

        Raises TypeError where text meets arithmetic.
        """
        return self._truth(self._tree, values)

    def margin(self, values: Mapping[str, Any]) -> float | None:
        """How well it is met, as a relative distance from its limit; below 0 when it is broken."""
        holds = self.holds(values)
        if holds is None:
            return None
        size = max(1e-9, abs(self._margin(self._tree, values)))
        return size if holds else -size

    def _margin(self, node: ast.expr, values: Mapping[str, Any]) -> float:
        if isinstance(node, ast.BoolOp):
            parts = [self._margin(part, values) for part in node.values]
            return max(parts) if isinstance(node.op, ast.Or) else min(parts)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return -self._margin(node.operand, values)
        if isinstance(node, ast.Compare) and all(type(sign) in _ORDERS for sign in node.ops):
            try:
                sides = [_number(self._value(side, values)) for side in (node.left, *node.comparators)]
                gaps = map(_relative_gap, sides, sides[1:])
                return min(_ORDERS[type(sign)] * gap for sign, gap in zip(node.ops, gaps, strict=True))
            except (_Absent, ArithmeticError, ValueError):
                pass
        return 1.0 if self._truth(node, values) else -1.0


@cache
def condition(text: str) -> Condition:
    return Condition(text)


@cache
def formula(text: str) -> Formula:
    return Formula(text)


def allows(texts: Iterable[str], values: Mapping[str, Any]) -> bool:
    """Whether the values meet all the conditions. One on a key that they lack does not apply to them."""
    try:
        return all(condition(text).holds(values) is not False for text in texts)
    except TypeError:
        return False


def margins(texts: Iterable[str], values: Mapping[str, Any]) -> list[float | None]:
    """The margin of each condition. None where a number is missing, or is no number."""

    def margin(text: str) -> float | None:
        try:
            return condition(text).margin(values)
        except TypeError:
            return None

    return [margin(text) for text in texts]


def _typed(word: str) -> Any:
    """The number, truth value or null that a word on the command line spells; otherwise the word."""
    try:
        return float(word)
    except ValueError:
        return (_WORDS | {"none": None, "-": None}).get(word.lower(), word)


def _meanings(text: str) -> list[Any]:
    """Every value that `key=TEXT` may mean: the text, one of its parts between commas, or all as one list."""
    words = [word.strip(" '\"") for word in text.strip("[]").split(",") if word.strip()]
    meanings = [text, *words, *map(_typed, words), words, [*map(_typed, words)]]
    with suppress(ValueError):
        meanings.append(json.loads(text))
    return meanings


def _number(value: Any) -> float:
    """The value as a float, so that no result can grow without bound. A null is as good as absent."""
    if value is None:
        raise _Absent
    if not isinstance(value, int | float):
        raise TypeError(f"{value!r} is no number")
    return float(value)


def _tidied(value: Any) -> Any:
    """The value without the noise of binary fractions, and an int where it is whole, as `range` needs."""
    if isinstance(value, list):
        return list(map(_tidied, value))
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise OverflowError
    value = value if value.is_integer() else float(f"{value:.12g}")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _compares(left: Any, sign: ast.cmpop, right: Any) -> bool:
    if isinstance(sign, ast.In | ast.NotIn):
        if not isinstance(right, list):
            raise TypeError(f"`in` needs a list, not {right!r}")
        return any(_equals(left, item) for item in right) == isinstance(sign, ast.In)
    if isinstance(sign, ast.Eq | ast.NotEq):
        return _equals(left, right) == isinstance(sign, ast.Eq)
    if _equals(_number(left), _number(right)):
        return isinstance(sign, ast.LtE | ast.GtE)
    return _ORDERS[type(sign)] * (left - right) > 0


def _equals(left: Any, right: Any) -> bool:
    """Equality that allows for rounding, so that 0.1 + 0.2 is 0.3."""
    if isinstance(left, int | float) and isinstance(right, int | float):
        return math.isclose(left, right, rel_tol=1e-12)
    return bool(left == right)


def _relative_gap(left: float, right: float) -> float:
    if left > 0 and right > 0:
        return math.log(left / right)
    return (left - right) / (abs(right) or 1.0)
