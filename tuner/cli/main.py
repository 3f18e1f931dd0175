"""The `tune` command. Command modules import what is slow inside their functions."""

import errno
import os
import sys
from typing import Annotated

import typer

from tuner.cli import control, data, exports, progress, results, search, site, space, start, submit, train
from tuner.errors import UserError

GROUPS = (start, space, submit, progress, control, results, exports, search, train, data, site)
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
    for group in GROUPS:
        group.register(app)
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
