"""`tune expand` and `tune decode`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import completion
from tuner.cli.output import JsonFlag, note, print_json

DEFAULT_PARAMS = Path("models/parameters.json")

ParamsOption = Annotated[Path, typer.Option("--params", metavar="FILE", help="The file of entries.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key, as in lr_value=0.1,0.2 or search.trials=9. May be repeated.",
    ),
]


def register(app: typer.Typer) -> None:
    app.command()(expand)
    app.command()(decode)


def expand(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A model, or an entry's whole name.", autocompletion=completion.entries
        ),
    ],
    sub_conf: Annotated[
        str | None, typer.Argument(metavar="[SUB_CONF]", help="The rest of the entry's name.")
    ] = None,
    params: ParamsOption = DEFAULT_PARAMS,
    overrides: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check an entry and print its config strings, one a line."""
    from tuner.space import grid, names
    from tuner.space.load import load_sweep
    from tuner.space.outline import can_be_listed, outline

    sweep, notes = load_sweep(params, model, sub_conf, overrides or ())
    for text in [*notes, *outline(sweep)]:
        note(text)
    points = grid.points(sweep) if can_be_listed(sweep) else ()
    trials = ((*names.trial_name(sweep, point), point) for point in points)
    if as_json:
        print_json(
            {"run": run, "config": config, "params": names.identity(sweep, point)}
            for run, config, point in trials
        )
    else:
        for _, config, _ in trials:
            print(config)


def decode(
    string: Annotated[
        str, typer.Argument(metavar="STRING", help="A config string, a job name, or a path that holds one.")
    ],
) -> None:
    """Print the values in a config string or job name as JSON."""
    from tuner.space import names

    name = names.name_in_path(string)
    values = names.decode(name)
    run, _, out = names.split_job_name(name)
    print(json.dumps(values if run is None else {"run": run, "out": out} | values))
