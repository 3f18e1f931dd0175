from importlib.util import find_spec
from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.views.tables import print_table
from tuner.cli.views.text import note, print_json


def models(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="Only these, such as wrn-40-2.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the models, with their parameter counts."""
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
    rows = [{"name": m, "parameters": n, "dataset": catalogue.dataset_of(m)} for m, n in counts.items()]
    if as_json:
        print_json(rows)
        return
    print_table(list(rows[0]), [[row["name"], f"{row['parameters']:,}", row["dataset"]] for row in rows])
    if not names:
        note("The CIFAR networks come at any valid depth and width. Others are timm:NAME or module:callable.")
