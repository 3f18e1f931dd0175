"""The `tune` command."""

import errno
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from tuner.cli.commands import data, data_storage
from tuner.cli.options import spread_groups
from tuner.errors import UserError

# In the order of --help. Each is the function of that name in the module of that name.
COMMANDS = (
    *("demo", "init", "expand", "decode", "submit", "status", "logs", "cancel", "resume", "confirm", "clean"),
    *("best", "worst", "show", "importance", "test", "retrain", "report", "export", "suggest"),
    *("train", "eval", "models"),
    *("queue", "clusters", "doctor", "image", "aliases"),
)
SHARED_MODULES = {"worst": "best", "eval": "train"}
REMEDIES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "free some space (`tune clean` helps), and repeat"
    ),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "ask its owner for access, or work on a copy"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tune {version('tune-slurm')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        name="tune",
        help="Hyperparameter search on Slurm. Try `tune demo`, then `tune init` and `tune submit`.",
        no_args_is_help=True,
        rich_markup_mode=None,  # Rich's help would double the start-up time
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in COMMANDS:
        module = import_module(f"tuner.cli.commands.{SHARED_MODULES.get(name, name)}")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, context_settings=settings)(spread_groups(getattr(module, name)))
    data_app = typer.Typer(
        help="Look at, pack, copy and time data.", no_args_is_help=True, rich_markup_mode=None
    )
    for command in (data.show, data.pack, data.verify, data.bench, data_storage.copy, data_storage.disks):
        data_app.command()(command)
    app.add_typer(data_app, name="data")
    return app


def main() -> None:
    try:
        build()(prog_name="tune")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        if error.errno not in REMEDIES:
            raise
        print(f"{error.filename or 'tune'}: {error.strerror}; {REMEDIES[error.errno]}", file=sys.stderr)
        sys.exit(2)
