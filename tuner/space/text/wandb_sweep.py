"""A Weights & Biases sweep file as an entry. Whatever has no equivalent is named in a note."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.space.text.document import LARGEST
from tuner.space.text.syntax import read_number

_USUAL_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_METHODS = {"grid": "grid", "random": "random", "bayes": "tpe"}
_READ = ("program", "command", "method", "metric", "parameters", "early_terminate", "run_cap", "name")
_PREFIXES = {"${args}": "--", "${args_append_hydra}": "+", "${args_override_hydra}": "++"}
_STYLES = {"${args_no_boolean_flags}": "flags", "${args_no_hyphens}": "hydra"}
_SIGMAS = 2  # of a normal distribution, on either side of its mean
_MOST_KEYS = 200  # YAML's aliases can make a small file endless


def convert(path: Path) -> tuple[str, dict[str, Any], list[str]]:
    """A W&B sweep file as an entry: its name, the entry, and notes for the user."""
    sweep = _read(path)
    converter = _Converter(sweep)
    try:
        entry = converter.entry()
    except UserError as error:
        raise UserError(f"{path}: {converter.place}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        what = f"lacks {error}" if isinstance(error, KeyError) else f"is not as W&B defines it ({error})"
        raise UserError(f"{path}: {converter.place} {what}") from None
    name = re.sub(r"\W+", "_", str(sweep.get("name") or path.stem)).strip("_") or "sweep"
    return name, entry, [f"{path}: {note}" for note in converter.notes]


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST // 10:
            raise UserError(f"{path}: is larger than {LARGEST // 10_000} kB, so it is no sweep file")
        sweep = yaml.safe_load(decode_text(path.read_bytes(), path))
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(sweep, dict) or not isinstance(sweep.get("parameters"), dict):
        raise UserError(f"{path}: has no `parameters`, so it is no W&B sweep file")
    return sweep


class _Converter:
    def __init__(self, sweep: dict[str, Any]) -> None:
        self._sweep = sweep
        self.notes = [f"`{key}` has no equivalent, and is left out." for key in sweep if key not in _READ]
        self.place = "the file"
        self._words = [str(word) for word in sweep.get("command") or _USUAL_COMMAND]
        self._count = 0

    def entry(self) -> dict[str, Any]:
        values = dict(self._parameters(self._sweep["parameters"], ""))
        if clash := values.keys() & {
            "command",
            "cases",
            "search",
            "resources",
            "env",
            "binds",
            "extends",
            "function",
        }:
            raise ValueError(f"tune uses the name {clash.pop()} itself; rename that parameter")
        self.place = "command"
        entry = self._command(list(values)) | values
        self.notes.append(
            "tune reads what the script gives wandb.log, and sends nothing. "
            "The script must take its values from its arguments, since no agent fills wandb.config."
        )
        return entry | {"search": self._search()}

    def _parameters(self, parameters: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, spec in parameters.items():
            key = self.place = f"{prefix}{name}"
            self._count += 1
            if self._count > _MOST_KEYS:
                raise ValueError(f"it has over {_MOST_KEYS} parameters")
            if "parameters" in spec:
                self.notes.append(f"{key} is nested, so each key in it is passed by itself, as {key}.NAME.")
                yield from self._parameters(spec["parameters"], f"{key}.")
            else:
                yield key, self._parameter(key, spec)

    def _parameter(self, key: str, spec: dict[str, Any]) -> Any:
        known = ("value", "values", "distribution", "min", "max", "mu", "sigma", "q")
        self._leave_out(key, spec, known)
        if "value" in spec or "values" in spec:
            values = [
                self._value(value) for value in (spec["values"] if "values" in spec else [spec["value"]])
            ]
            return values[0] if len(values) == 1 and not isinstance(values[0], list | dict) else values
        numbers: dict[str, float] = {
            name: _number(spec[name]) for name in ("min", "max", "mu", "sigma", "q") if name in spec
        }
        are_whole = all(isinstance(numbers.get(end), int) for end in ("min", "max"))
        distribution = spec.get("distribution") or ("int_uniform" if are_whole else "uniform")
        low, high, is_log = self._bounds(key, distribution.removeprefix("q_"), numbers)
        step = numbers.get("q", 1) if distribution.startswith("q_") else int(distribution == "int_uniform")
        if step:
            low, high = (float(f"{round(end / step) * step:.12g}") for end in (low, high))
            low = max(low, step) if is_log else low
        if low == high:
            return low
        if is_log and step not in (0, 1):
            self.notes.append(f"{key}: a log range has no step, so this is a list of multiples of {step}.")
            spread = (low * (high / low) ** (number / 15) for number in range(16))
            return sorted({_number(f"{round(value / step) * step:.12g}") for value in spread})
        return (
            {"low": low, "high": high} | ({"log": True} if is_log else {}) | ({"step": step} if step else {})
        )

    def _bounds(self, key: str, distribution: str, numbers: dict[str, float]) -> tuple[float, float, bool]:
        if distribution in ("normal", "log_normal"):
            self.notes.append(f"{key}: `{distribution}` became an even range, {_SIGMAS} sigma to each side.")
            mean, width = numbers.get("mu", 0), _SIGMAS * numbers.get("sigma", 1)
            numbers = {"min": mean - width, "max": mean + width}
            distribution = distribution.replace("normal", "uniform")
        if distribution == "beta":
            self.notes.append(f"{key}: `beta` became an even range from 0 to 1.")
            return 0, 1, False
        low, high = numbers["min"], numbers["max"]
        if distribution in ("uniform", "int_uniform", "log_uniform_values", "inv_log_uniform_values"):
            return low, high, "log" in distribution
        if distribution in ("log_uniform", "inv_log_uniform"):
            ends = (_exp(low), _exp(high)) if distribution == "log_uniform" else (_exp(-high), _exp(-low))
            if 0 < low < 0.5:  # a rate or the like; no one chooses such an exponent
                raise UserError(
                    f"{distribution} takes {low:g} and {high:g} for exponents, which gives {ends[0]:.4g} to "
                    f"{ends[1]:.4g}. Was {distribution}_values meant? Write that, with the values themselves"
                )
            return *ends, True
        raise ValueError(f"there is no distribution {distribution}")

    def _value(self, value: Any) -> Any:
        """A value as `${args}` spells it, which is as Python does. Scripts count on `--flag=True`."""
        if isinstance(value, str):
            if (number := read_number(value)) is None:
                return value
            return number if "e" in value.lower() else {"text": value}  # YAML 1.1 takes 1e-4 for text
        if isinstance(value, int | float) and not isinstance(value, bool):
            return value
        is_plain = value is None or isinstance(value, bool | list | dict)
        return value if is_plain and "${args}" not in self._words else {"text": str(value)}

    def _command(self, keys: list[str]) -> dict[str, Any]:
        words, style = [], None
        for word in self._words:
            if word in _PREFIXES:
                words += [f"{_PREFIXES[word]}{key}={{{key}}}" for key in keys]
                style = style if word == "${args}" else "hydra"
            elif word in _STYLES:
                style = _STYLES[word]
            elif word in ("${args_json}", "${args_json_file}") or word.startswith("${envvar:"):
                fix = (
                    "give it in `env`"
                    if "envvar" in word
                    else "the values are in the JSON file that $TUNE_PARAMS names"
                )
                self.notes.append(f"command: {word} has no equivalent, and is left out; {fix}.")
            elif word != "${env}":
                program = self._sweep["program"] if "${program}" in word else ""
                words.append(word.replace("${interpreter}", "python").replace("${program}", program))
        section = ({"args": style} if style else {}) | {"metrics": {"wandb": True}}
        return {"command": words, "program": section}

    def _search(self) -> dict[str, Any]:
        sweep, self.place = self._sweep, "method"
        if sweep.get("method") not in _METHODS:
            raise ValueError(f"choose from {', '.join(_METHODS)}")
        search: dict[str, Any] = {"method": _METHODS[sweep["method"]]}
        if sweep["method"] == "bayes":
            self.notes.append("`bayes` became `tpe`; `auto` usually costs less, and stops trials by itself.")
        self.place = "metric"
        if metric := sweep.get("metric"):
            goal = str(metric.get("goal", "minimize")).lower()
            if goal not in ("minimize", "maximize", "min", "max"):
                raise ValueError("its goal must be minimize or maximize")
            if "goal" not in metric:
                self.notes.append(f"No goal is given, so {metric['name']} is minimized, as in W&B.")
            search |= {"metric": metric["name"], "goal": goal[:3]}
            self._leave_out("metric", metric, ("name", "goal"))
        if "run_cap" in sweep:
            search["trials"] = sweep["run_cap"]
        self.place = "early_terminate"
        if stopping := sweep.get("early_terminate"):
            if stopping["type"] != "hyperband":
                raise ValueError("its type must be hyperband")
            eta = stopping.get("eta", 3)
            first = stopping.get("min_iter") or stopping["max_iter"] / eta ** stopping["s"]
            search |= {"stopping": "asha", "grace": max(1, int(first)), "reduction": max(2, round(eta))}
            if eta != search["reduction"]:
                self.notes.append(f"early_terminate: eta {eta} became {search['reduction']}.")
            self._leave_out("early_terminate", stopping, ("type", "eta", "min_iter", "max_iter", "s"))
        return search

    def _leave_out(self, section: str, given: dict[str, Any], known: tuple[str, ...]) -> None:
        self.notes += [
            f"{section}: `{key}` has no equivalent, and is left out." for key in given if key not in known
        ]


def _number(written: Any) -> float:
    number = read_number(written) if isinstance(written, str) else written
    if not isinstance(number, int | float) or isinstance(number, bool):
        raise TypeError(f"{written!r} is no number")
    return number


def _exp(power: float) -> float:
    return float(f"{math.exp(power):.6g}")
