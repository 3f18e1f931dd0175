"""Runs inside a Python that has the `tuner` in question, and prints facts about it, one a line.

probe.py commands             every command that the command line declares
probe.py flags MODULE [WORD]  the flags of the argparse parser that `python -m MODULE WORD` reaches
probe.py python               the package's names, and what they return for the project's entry `mine`
probe.py analysis             the client's names, and the columns of `tuner.importance`
"""

import argparse
import inspect
import json
import re
import runpy
import sys
from pathlib import Path
from unittest import mock


class Caught(BaseException):
    """Carries a parser out of the program that was about to use it."""


def parser_of(module, words, owner, method):
    def catch(parser, *_, **__):
        raise Caught(parser)

    with mock.patch.object(owner, method, catch), mock.patch.object(sys, "argv", [module, *words]):
        try:
            runpy.run_module(module, run_name="__main__")
        except Caught as caught:
            return caught.args[0]
    raise AssertionError(f"python -m {module} {words} reached no {owner.__name__}")


def spell(value):
    return json.dumps(None if value in ([], ()) else value, default=str)


def commands():
    import typer.core

    return _command("tune", parser_of("tuner", ["--help"], typer.core.TyperGroup, "main"))


def _command(name, command, parent=None):
    context = command.context_class(command, parent=parent, **command.context_settings)
    parameters = command.get_params(context)
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    options = [each for each in parameters if each.param_type_name == "option"]
    required_options = sorted(each.opts[0] for each in options if each.required)
    yield f"{name}: requires {sum(each.required for each in arguments)} arguments and {required_options}"
    for position, argument in enumerate(arguments, 1):
        count = "any number" if argument.nargs < 0 else "one"
        yield f"{name} argument {position}: {count}, default {spell(argument.default)}"
    for option in options:
        takes = "no value" if option.is_flag else "a value, repeatedly" if option.multiple else "a value"
        for flag in [*option.opts, *option.secondary_opts]:
            yield f"{name} {flag}: takes {takes}, default {spell(option.default)}"
            if not flag.startswith("--"):
                yield f"{name} {flag}: is {max(option.opts, key=len)}"
        for choice in getattr(option.type, "choices", ()):
            yield f"{name} {option.opts[0]}: accepts {getattr(choice, 'value', choice)}"
    if hasattr(command, "list_commands"):
        for word in command.list_commands(context):
            yield from _command(f"{name} {word}", command.get_command(context, word), context)


def flags(module, *words):
    parser = parser_of(module, words, argparse.ArgumentParser, "parse_known_args")
    takes = {0: "no value", None: "a value", "?": "an optional value", "+": "several values"}
    yield f"requires {sorted(action.dest for action in parser._actions if action.required)}"
    for action in parser._actions:
        # A setting's default and choices are applied after parsing, so only its help has them.
        default = re.search(r"Default: (.*)\.$", action.help or "")
        choices = re.search(r"One of ([^ ]+(?:, [^ ]+)*)\.", action.help or "")
        for flag in action.option_strings:
            yield f"{flag}: takes {takes[action.nargs]}"
            if default:
                yield f"{flag}: default {default[1]}"
            elif action.default != argparse.SUPPRESS:
                yield f"{flag}: default {spell(action.default)}"
            for choice in choices[1].split(", ") if choices else ():
                yield f"{flag}: accepts {choice}"


def python():
    import tuner

    for name in tuner.__all__:
        value = getattr(tuner, name)
        yield f"tuner.{name}: a {'class' if inspect.isclass(value) else 'function'}"
        if inspect.isfunction(value):
            yield from _signature(f"tuner.{name}", value)
    yield f"tuner.UserError: an Exception is {issubclass(tuner.UserError, Exception)}"

    submitted = tuner.submit("mine", cluster="workstation", data=Path("models").absolute())
    tuner.wait(submitted.folder)
    yield f"submit(): a Submitted is {isinstance(submitted, tuner.Submitted)}"
    yield f"submit().sweep.name: {submitted.sweep.name}"
    for name in ("folder", "job_id", "added", "notes"):
        yield f"submit().{name}: {type(getattr(submitted, name)).__name__}"
    for function in (tuner.trials, tuner.curves):
        for column, kind in function("old").dtypes.items():
            yield f"{function.__name__}() column {column}"
            if kind.kind in "iuf":
                yield f"{function.__name__}() column {column}: numbers"


def analysis():
    import tuner
    from tuner import client

    for name in client.__all__:
        yield from _signature(f"tuner.client.{name}", getattr(client, name))
    yield from (f"importance() column {column}" for column in tuner.importance("finished").columns)


def _signature(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{name}: requires {[each.name for each in named if each.default is each.empty]}"
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{name}: any number of arguments from position {position}"
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name}({parameter.name}): at position {position}"
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name}({parameter.name}): by keyword"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}): default {spell(parameter.default)}"


if __name__ == "__main__":
    probe = {"commands": commands, "flags": flags, "python": python, "analysis": analysis}[sys.argv[1]]
    print("\n".join(probe(*sys.argv[2:])))
