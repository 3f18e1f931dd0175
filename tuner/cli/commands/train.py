"""`tune train` and `tune eval`. The trainer parses their arguments itself, as an image may lack Typer."""

import typer

CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def train(context: typer.Context) -> None:
    """Train one model by hand, with a flag for each setting."""
    from tuner.train.command import main
    from tuner.train.errors import run_and_leave

    run_and_leave(main, context.args)


def eval(context: typer.Context) -> None:
    """Validate saved weights, or follow a run and validate each epoch."""
    from tuner.train.errors import run_and_leave
    from tuner.train.evaluate.command import main

    run_and_leave(main, context.args)
