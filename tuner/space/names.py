"""Run names, config strings and job names, and the way back from them to values."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from tuner.classic import fields as classic
from tuner.common.errors import UserError
from tuner.space.spelling import decode_value, encode_key, encode_value, escape, unescape, without_capitals
from tuner.space.sweep import Params, Sweep

NO_VALUES = "default"  # the config string of an own program that has no keys
_LONGEST = 255  # bytes in a file name
_LONGEST_RUN = 100
_CUT_CONFIG = 150  # leaves room for the rest of a job name
_AGAIN = re.compile(r"\+again-\d+$")
_CUT = re.compile(r"\+cut-[0-9a-f]{16}$")


@cache
def run_name(text: str) -> str:
    return _fit(escape(text), _LONGEST_RUN)


def classic_head(params: Params) -> str:
    """The eleven values that begin a config string of the classic tuner."""
    return "_".join([encode_value(params[key]).replace("_", "%5F") for key in classic.FIELDS])


def config_string(values: Params, twins: Collection[str], head: str = "") -> str:
    pieces = [head] if head else []
    for key in sorted(values):
        piece = _piece(key, values[key])
        pieces.append(without_capitals(piece) if piece in twins else piece)
    config = "+".join(pieces) or NO_VALUES
    return config if len(config) <= _LONGEST else _fit(config, _CUT_CONFIG)


def config_again(config: str, number: int) -> str:
    """The config string of the `number`th trial that has the same values, counted from 1."""
    if number == 1:
        return config
    ending = f"+again-{number}"
    return (config if len(config + ending) <= _LONGEST else _fit(config, _CUT_CONFIG)) + ending


def case_twins(sweep: Sweep) -> set[str]:
    """Pieces of config strings that differ only by case, which a Mac or Windows would take for one."""
    pairs = [(key, value) for key, values in sweep.choices.items() for value in values]
    pairs += [pair for case in sweep.cases for pair in case.items()]
    alike = defaultdict(set)
    for key, value in pairs:
        alike[_piece(key, value).lower()].add(_piece(key, value))
    return {piece for pieces in alike.values() if len(pieces) > 1 for piece in pieces}


def job_name(run: str, config: str, out_name: str) -> str:
    """`RUN@CONFIG@OUT`, which is also a folder's name."""
    out = escape(out_name)
    if len(run) + len(config) + len(out) + 2 > _LONGEST:
        out = _fit(out, 64)
        config = _fit(config, _LONGEST - len(run) - len(out) - 2)
    return f"{run}@{config}@{out}"


def decode(text: str) -> Params:
    """The values that a config string, or the config string within a job name, spells out."""
    config = _AGAIN.sub("", split_job_name(text.strip())[1])
    if _CUT.search(config):
        raise UserError(
            f"{config!r} was cut to fit a file name, so some values are not in it; "
            "`tune status OUT --json` has every trial's values"
        )
    if config == NO_VALUES:
        return {}
    pieces = config.split("+")
    try:
        values = {} if "=" in pieces[0] else _decode_fields(pieces.pop(0))
        for piece in pieces:
            key, equals, value = piece.partition("=")
            if not key or not equals or unescape(key) in values:
                raise ValueError(f"{piece!r} is not a new KEY=VALUE")
            values[unescape(key)] = decode_value(value)
    except ValueError as error:
        raise UserError(
            f"{text!r} is not a config string: {error}; they look like "
            "0.1_0.9_1_0.9_0_100_64_4e-05_0.9_False_cos+seed=2 or epoch=9+lr=0.1"
        ) from None
    return values


def split_job_name(text: str) -> tuple[str | None, str, str | None]:
    """The run name, config string and output folder of a job name. A config string stands for itself."""
    if text.count("@") < 2:
        return None, text, None
    run, config, out = text.split("@", 2)
    return run, config, unescape(out)


def name_in_path(text: str) -> str:
    """The job name or config string among the folders of a path, such as one of a log file."""
    parts = text.strip().split("/")
    names = [part for part in parts if part.count("@") > 1 or "=" in part or part.count("_") >= 10]
    return names[-1] if names else text


def _decode_fields(head: str) -> Params:
    fields = head.split("_")
    keys = classic.FIELDS + classic.EXTRA_FIELDS
    if len(fields) not in (len(classic.FIELDS), len(keys)):
        raise ValueError(f"it should have 11 (or 14) values joined by _, and has {len(fields)}")
    values = {key: decode_value(field) for key, field in zip(keys, fields, strict=False)}
    for key in classic.FIELDS[: classic.FIELDS.index("drop_back")]:
        if type(values[key]) not in (int, float):
            raise ValueError(f"{key} should be a number, not {values[key]!r}")
    return values


def _piece(key: str, value: object) -> str:
    return f"{encode_key(key)}={encode_value(value)}"


def _fit(name: str, length: int) -> str:
    if len(name) <= length:
        return name
    ending = f"+cut-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return re.sub(r"(%.?|\+)$", "", name[: length - len(ending)]) + ending
