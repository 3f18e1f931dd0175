"""The `tune` command. Command modules import what is slow inside their functions."""

import os
import sys

import typer

from tuner.errors import UserError

app = typer.Typer(
    name="tune",
    help="Hyperparameter search on Slurm. Try `tune demo`, then `tune init` and `tune submit`.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's help would double the start-up time
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# Each module has register(app). The order is that of `tune --help`.
GROUPS = "start space submit progress control results exports search train data site".split()  # noqa: SIM905


def build() -> typer.Typer:
    from importlib import import_module

    for name in GROUPS:
        try:  # TEMPORARY while groups are being written
            import_module(f"tuner.cli.{name}").register(app)
        except Exception as error:
            if f"tuner.cli.{name}" not in str(error):
                print(f"group {name}: {error!r}", file=sys.stderr)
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


@app.callback()
def _root() -> None:
    pass
