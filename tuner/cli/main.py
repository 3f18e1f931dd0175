"""The `tune` command."""

import errno
import io
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tuner.cli import routing
from tuner.cli.commands import data, data_storage
from tuner.cli.options import flag, option, spread_groups
from tuner.common.errors import UserError

# As --help lists them. Each is the function of that name in the module of that name.
COMMANDS = {
    "Get started": ("try", "demo", "init", "doctor", "expand"),
    "Run a sweep": ("submit", "status", "logs", "queue", "cancel", "resume", "confirm"),
    "Steer a sweep": ("add", "stop", "promote"),
    "Read the results": ("best", "worst", "show", "importance", "report", "export", "decode"),
    "Go on from the results": ("test", "retrain", "suggest", "predict", "clean"),
    "Work from a laptop": ("remote", "install", "pull"),
    "Use the built-in trainer": ("train", "eval", "models", "data"),
    "Set up a cluster": ("clusters", "image", "aliases"),
}
KEYWORDS = {"try": "trying"}  # no module or function can have such a name
SHARED_MODULES = {"worst": "best", "eval": "train", "install": "remote", "pull": "remote"}
REMEDIES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "free some space (`tune clean` helps), and repeat"
    ),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "ask its owner for access, or work on a copy"),
}


class _GroupedByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - 6
        for task, names in COMMANDS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(room)) for name in names]
                )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tune {version('tune-slurm')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release.")
    ] = False,
    on: Annotated[str | None, option("HOST", "Run the command on this ssh host, for this project.")] = None,
    here: Annotated[bool, flag("--here", "Run it on this machine, although a host is remembered.")] = False,
) -> None:
    """`routing` has taken --on and --here away by now; they stand here for --help."""


def build() -> typer.Typer:
    app = typer.Typer(
        name="tune",
        cls=_GroupedByTask,
        help="Hyperparameter search on Slurm. Begin with `tune try -- YOUR COMMAND`, or see `tune demo`.",
        no_args_is_help=True,
        rich_markup_mode=None,  # Rich's help would double the start-up time
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in (name for names in COMMANDS.values() for name in names if name != "data"):
        function = KEYWORDS.get(name, name)
        module = import_module(f"tuner.cli.commands.{SHARED_MODULES.get(name, function)}")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, context_settings=settings)(spread_groups(getattr(module, function)))
    data_app = typer.Typer(
        help="Look at, pack, copy and time data.", no_args_is_help=True, rich_markup_mode=None
    )
    for command in (data.show, data.pack, data.verify, data.bench, data_storage.copy, data_storage.disks):
        data_app.command()(command)
    app.add_typer(data_app, name="data")
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="replace")  # logs and names may hold what the terminal cannot show
    try:
        routing.run(build(), sys.argv[1:])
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
