"""Lengths of time and amounts of memory, in Slurm's spellings and in everyday ones."""

import math
import re

from tuner.common.errors import UserError

_AMOUNT = r"(\d{1,12}(?:\.\d+)?)"
_SLURM_TIME = re.compile(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,2}){0,2})")
_TIME_PART = re.compile(rf"{_AMOUNT}\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MEMORY = re.compile(rf"{_AMOUNT}\s*(?:([kmgt])(?:i?b)?)?")
_MEGABYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


def parse_time(text: str | int | float) -> int:
    """A time in seconds. As in Slurm, `90` is minutes, `12:30` minutes and seconds, `2-12` days and hours."""
    written = str(text).strip().lower().removesuffix(".0")
    seconds = 0.0
    if match := _SLURM_TIME.fullmatch(written):
        fields = [int(field) for field in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(fields) == 3 else (60, 1)
        seconds = int(match[1] or 0) * 86400 + sum(n * unit for n, unit in zip(fields, units, strict=False))
    elif not _TIME_PART.sub("", written):
        seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in _TIME_PART.findall(written))
    if seconds < 1:
        raise UserError(f"{text!r} is not a length of time; write 12:00:00, 2-00:00:00, 90m, 12h or 2d")
    return round(seconds)


def format_time(seconds: int) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    clock = f"{hour:02}:{minute:02}:{second:02}"
    return f"{days}-{clock}" if days else clock


def parse_memory(text: str | int | float) -> int:
    """An amount of memory in megabytes, which is also what a bare number means to Slurm."""
    match = _MEMORY.fullmatch(str(text).strip().lower())
    if not match or not float(match[1]):
        raise UserError(f"{text!r} is not an amount of memory; write 32G or 4000M")
    return math.ceil(float(match[1]) * _MEGABYTES[match[2] or "m"])
