"""tune train, tune eval and tune models.

The first two hand their arguments to the trainer's own parser, which also serves images without Typer.
"""

from typing import Annotated

import typer

from tuner.cli.output import JsonFlag, note, print_json

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def register(app: typer.Typer) -> None:
    app.command(context_settings=PASS_THROUGH)(train)
    app.command("eval", context_settings=PASS_THROUGH)(evaluate)
    app.command()(models)


def train(context: typer.Context) -> None:
    """Train one model by hand, with a flag for each setting."""
    from tuner.train.command import main
    from tuner.train.failures import run_and_leave

    run_and_leave(lambda: main(context.args))


def evaluate(context: typer.Context) -> None:
    """Validate saved weights, or follow a run and validate each epoch."""
    from tuner.train.evaluate.command import main
    from tuner.train.failures import run_and_leave

    run_and_leave(lambda: main(context.args))


def models(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="Only these, such as wrn-40-2.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """List the models, with their parameter counts."""
    from importlib.util import find_spec

    from tuner.train.libraries import import_torch, uncollected
    from tuner.train.models import catalogue

    for name in names or []:
        catalogue.check_model(name)
    import_torch()
    from tuner.train.models.build import count_parameters

    if not names and find_spec("efficientnet_pytorch") is None:
        note("efficientnet-b0 to b7 are left out: they need `pip install efficientnet-pytorch`.")
        names = [name for name in catalogue.LISTED if name not in catalogue.EFFICIENTNETS]
    with uncollected():
        counts = {name: count_parameters(name) for name in names or catalogue.LISTED}
    if json:
        print_json(
            {"name": name, "parameters": count, "dataset": catalogue.dataset_of(name)}
            for name, count in counts.items()
        )
        return
    from tuner.cli.tables import print_table

    rows = [[name, f"{count:,}", catalogue.dataset_of(name)] for name, count in counts.items()]
    print_table(["name", "parameters", "dataset"], rows)
    if not names:
        note("The CIFAR networks come at any valid depth and width. Your own model is module:callable.")
