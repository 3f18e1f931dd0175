"""Records the options of a trial's own parser, and what each received. `_site.py` loads it into the trial.

An option is a dict: its `name`, its `flags`, its `value`, and its `spelling` for `program.flags`.
`is_exact` says that the value is the argument's own, and not something computed from it.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import wraps
from typing import Any, Callable, Iterator  # noqa: UP035 - for Python 3.7

Option = dict
MOST_OPTIONS = 2000


def record(**fields: Any) -> None:
    """Add a line to the attempt's `received.jsonl`."""
    import json

    with suppress(Exception):  # whatever goes wrong here, the training goes on
        line = json.dumps(fields, default=lambda value: str(value)[:200], skipkeys=True) + "\n"
        file = os.open(os.environ["TUNE_RECEIVED"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(file, line.encode())
        os.close(file)


def option(name: str, value: Any, spelling: Any = None, flags: Any = None, is_exact: bool = False) -> Option:
    flags = list(flags or [f"--{name}"])
    flag = max(flags, key=lambda each: (each.startswith("--"), -flags.index(each)))
    if spelling is None and isinstance(value, bool):
        spelling = {"true": f"{flag}=True", "false": f"{flag}=False"}
    spelling = spelling or ("FLAG={}" if flag.startswith("--") else "FLAG {}")
    if isinstance(spelling, str):
        spelling = spelling.replace("FLAG", flag)
    else:
        spelling = {case: text.replace("FLAG", flag) for case, text in spelling.items()}
    return {"name": name, "flags": flags, "value": value, "spelling": spelling, "is_exact": is_exact}


def leaves(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested dicts and dataclasses, by their dotted names."""
    for key, value in (values if isinstance(values, dict) else vars(values)).items():
        if isinstance(value, dict) or hasattr(value, "__dataclass_fields__"):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _after(owner: Any, name: str, library: str, options: Callable[..., Any]) -> None:
    """Record `options(result, *arguments)` after each call of a parser's function."""
    original = getattr(owner, name)

    @wraps(original)
    def parse(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        _record_options(library, lambda: options(result, *arguments))
        return result

    setattr(owner, name, parse)


def _record_options(library: str, options: Callable[[], Any]) -> None:
    with suppress(Exception):  # another release of the library
        record(library=library, options=list(options())[:MOST_OPTIONS])


class _LeftOver(list):
    """The arguments that `parse_known_args` did not know. It records that the program looks at them."""

    def _seen(self) -> list[str]:
        words = list.copy(self)
        record(passed_on=words)
        return words

    def __iter__(self) -> Any:
        return iter(self._seen())

    def __getitem__(self, index: Any) -> Any:
        return self._seen()[index]

    def __add__(self, other: Any) -> Any:
        return self._seen() + other

    def __radd__(self, other: Any) -> Any:
        return other + self._seen()

    def pop(self, *index: Any) -> Any:
        self._seen()
        return super().pop(*index)


def _argparse(module: Any) -> None:
    original = module.ArgumentParser.parse_known_args

    @wraps(original)
    def parse_known_args(parser: Any, *arguments: Any, **keywords: Any) -> Any:
        values, rest = original(parser, *arguments, **keywords)
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if any(action.dest in ("training_script", "user_script") for action in parser._actions):
            return values, rest  # a launcher's, which hands the rest to the script
        _record_options("argparse", lambda: _argparse_options(parser._actions, values))
        if not rest or caller == "argparse":
            return values, rest
        record(unknown=rest)
        return values, _LeftOver(rest)

    module.ArgumentParser.parse_known_args = parse_known_args


def _argparse_options(actions: list[Any], values: Any) -> Iterator[Option]:
    actions = [action for action in actions if action.option_strings and hasattr(values, action.dest)]
    for action in actions:
        name, flags, kind = action.dest, action.option_strings, type(action).__name__
        value = getattr(values, name)
        is_exact = kind.startswith("_") and (action.type in (None, int, float, str) or type(value) is bool)
        if kind == "BooleanOptionalAction":
            yield option(name, bool(value), {"true": flags[0], "false": flags[-1]}, flags[:1], True)
        elif action.nargs == 0 and action.const is not None:
            others = [
                each for each in actions if each.dest == name and each.nargs == 0 and each is not action
            ]
            spelling = {"true": "FLAG", "false": others[0].option_strings[0] if others else ""}
            yield option(flags[-1].lstrip("-"), value == action.const, spelling, flags, True)
            if action.const is False and not others:
                yield option(name, value, {"true": "", "false": flags[0]}, None, True)
        elif (
            action.const is True and not action.default and action.type in (None, str) and type(value) is bool
        ):
            # With nargs="?": `--resume=False` would give the text, which is true.
            yield option(name, value, {"true": "FLAG", "false": ""}, flags, True)
        elif action.type is bool:  # any text but the empty one is true
            yield option(name, bool(value), {"true": "FLAG=True", "false": "FLAG="}, flags, True)
        elif kind == "_AppendAction":
            yield option(name, value, {"each": "FLAG={}"}, flags, is_exact)
        else:
            is_list = action.nargs in ("+", "*") or (isinstance(action.nargs, int) and action.nargs > 0)
            yield option(name, value, "FLAG {}" if is_list else None, flags, is_exact)


def _click(module: Any) -> None:
    def options(_: Any, command: Any, context: Any, *__: Any) -> Iterator[Option]:
        for each in command.params:
            if each.param_type_name == "option" and each.name in context.params:
                value, spelling = context.params[each.name], "FLAG {}" if each.nargs != 1 else None
                if each.is_flag:
                    value = value if each.secondary_opts else value == each.flag_value
                    spelling = {"true": "FLAG", "false": "".join(each.secondary_opts[:1])}  # type: ignore[assignment]
                how = {"each": "FLAG={}"} if each.multiple else spelling
                yield option(each.name, value, how, each.opts, each.callback is None)

    _after(module.Command, "parse_args", "click", options)


def _absl(module: Any) -> None:
    def options(_: Any, flags: Any, *__: Any) -> Iterator[Option]:
        for owner, defined in flags.flags_by_module_dict().items():
            for flag in defined if not owner.startswith("absl") else ():
                is_repeated = any(kind.__name__ == "MultiFlag" for kind in type(flag).__mro__)
                yield option(flag.name, flag.value, {"each": "FLAG={}"} if is_repeated else None, None, True)

    _after(module.FlagValues, "__call__", "absl", options)


def _arguments_of(function: Any, arguments: Any, keywords: Any) -> dict[str, Any]:
    from inspect import signature

    call = signature(function).bind_partial(*arguments, **keywords)
    call.apply_defaults()
    values = dict(call.arguments)
    for name, parameter in call.signature.parameters.items():
        values.update(values.pop(name) if parameter.kind == parameter.VAR_KEYWORD else {})
    return values


def _fire(module: Any) -> None:
    make = module._MakeParseFn

    def make_parser(function: Any, *others: Any) -> Any:
        def options(values: dict[str, Any]) -> Iterator[Option]:
            for name, value in values.items():
                yield option(name, value, "FLAG=[{}]" if isinstance(value, (list, tuple)) else None)

        def parse(words: Any) -> Any:
            result = make(function, *others)(words)
            _record_options("fire", lambda: options(_arguments_of(function, *result[0])))
            return result

        return parse

    module._MakeParseFn = make_parser


def _tyro(module: Any) -> None:
    original = module.cli

    def options(values: Any) -> Iterator[Option]:
        for name, value in leaves(values):
            flag, spelling = (
                "--" + name.replace("_", "-"),
                "FLAG {}" if isinstance(value, (list, tuple)) else None,
            )
            if isinstance(value, bool):
                cut = max(flag.rfind("."), 1) + 1
                spelling = {"true": flag, "false": f"{flag[:cut]}no-{flag[cut:]}"}  # type: ignore[assignment]
            yield option(name, value, spelling, [flag])

    @wraps(original)
    def cli(target: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(target).__name__ != "function":
            result = original(target, *arguments, **keywords)
            _record_options("tyro", lambda: options(result))
            return result

        @wraps(target)
        def call(*given: Any, **named: Any) -> Any:
            _record_options("tyro", lambda: options(_arguments_of(target, given, named)))
            return target(*given, **named)

        return original(call, *arguments, **keywords)

    module.cli = cli


def _hydra(module: Any) -> None:
    original = module.run_job

    def options(config: Any) -> Iterator[Option]:
        values = module.OmegaConf.to_container(config)
        choices = values.pop("hydra")["runtime"]["choices"]
        for name, value in [*leaves(values), *(each for each in choices.items() if "hydra/" not in each[0])]:
            yield option(name, value, "FLAG={}", [name])

    @wraps(original)
    def run_job(*arguments: Any, **keywords: Any) -> Any:
        _record_options("hydra", lambda: options(keywords["config"]))
        return original(*arguments, **keywords)

    module.run_job = run_job


def _jsonargparse(module: Any) -> None:
    def options(result: Any, *_: Any) -> Iterator[Option]:
        values = result.as_dict()
        return (option(*leaf) for leaf in leaves(values.get(values.get("subcommand"), values)))

    _after(module.ArgumentParser, "parse_args", "lightning", options)


def _wandb(module: Any) -> None:
    """Patch `wandb` so that no run is started, and what the program logs goes to a file of the trial's."""
    import json

    original, file = module.init, os.environ["TUNE_WANDB"]

    def plain(value: Any) -> Any:
        with suppress(Exception):
            return float(value)
        return None

    def log(data: dict[str, Any], step: Any = None, *_: Any, **__: Any) -> None:
        if int(os.environ.get("RANK", 0)) == 0:
            row = dict(data) if step is None else {"step": step, **data}
            with open(file, "a") as opened:  # noqa: PTH123
                opened.write(json.dumps(row, default=plain, skipkeys=True) + "\n")

    @wraps(original)
    def init(*arguments: Any, **keywords: Any) -> Any:
        record(uses_wandb=True)
        run = original(*arguments, **{**keywords, "mode": "disabled"})
        run.log = module.log = log
        return run

    module.init, module.log, module.login = init, log, lambda *_, **__: True


def _note_reading_of_params() -> None:
    class Environment(type(os.environ)):  # type: ignore[misc]
        last, was_read = "", False

        def __getitem__(self, name: str) -> str:
            before, Environment.last = Environment.last, name
            names = list(self) if name == "TUNE_PARAMS" and not Environment.was_read else []
            if name in names and names[names.index(name) - 1] != before:  # or else all are being copied
                Environment.was_read = True
                record(reads_params=True)
            return super().__getitem__(name)

    os.environ.__class__ = Environment


PATCHES: dict[str, Callable[[Any], None]] = {
    "argparse": _argparse,
    "click.core": _click,
    "typer._click.core": _click,
    "absl.flags._flagvalues": _absl,
    "fire.core": _fire,
    "tyro": _tyro,
    "hydra.core.utils": _hydra,
    "jsonargparse": _jsonargparse,
}


class _PatchOnImport:
    """An import finder that finds nothing itself. It patches a module once that has been executed."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        finders = [each for each in sys.meta_path if each is not _PatchOnImport] if name in PATCHES else []
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and type(spec.loader).__name__ == "SourceFileLoader":
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                with suppress(Exception):  # another release, or a module of the user's with that name
                    PATCHES[name](module)

            loader.exec_module = exec_module
        return spec


def install() -> None:
    record(started=True)
    if os.environ.get("TUNE_WANDB"):
        PATCHES["wandb"] = _wandb
    _note_reading_of_params()
    if "argparse" in sys.modules:
        _argparse(sys.modules["argparse"])
    sys.meta_path.insert(0, _PatchOnImport)
