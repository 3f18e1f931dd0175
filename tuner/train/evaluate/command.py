"""The flags of `tune eval`."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from tuner.common.errors import UserError
from tuner.train.command import Parser
from tuner.train.distributed.ranks import find_rank
from tuner.train.libraries import import_torch
from tuner.train.loop.interrupts import Signals

EVALUATION_SETTINGS = (
    *("model", "norm", "batch_size", "image_size", "val_crop", "interpolation", "fake"),
    *("data", "device", "workers", "decoder", "precision", "channels_last"),
)


def parser() -> Parser:
    flags = Parser(
        "tune eval",
        "(--load FILE | --follow DIR) [--data PATH] [--SETTING VALUE ...]",
        "Validate saved weights. A checkpoint of ours brings its settings; "
        "a plain state dict needs --model and --data.",
    )
    flags.add_option("--load FILE", Path, "A checkpoint of ours, or a state dict.")
    flags.add_option("--follow DIR", Path, "Validate each epoch of a run or trial as it is saved.")
    flags.add_option("--patience SECONDS", float, "With --follow: end when nothing new comes for this long.")
    split_help = "With --load: which images to score. Default: val."
    flags.add_argument("--split", choices=("val", "test"), default="val", help=split_help)
    classes_help = "The model's class names in order, one a line; or `numeric`, for folders 0, 1, 2, ..."
    flags.add_option("--classes FILE", Path, classes_help)
    flags.add_option("--predictions FILE", Path, "With --load: write each image's class as CSV.")
    json_help = "Print one JSON array of objects and nothing else."
    flags.add_argument("--json", action="store_true", help=json_help)
    flags.set_defaults(patience=math.inf)
    flags.add_settings(EVALUATION_SETTINGS, show_defaults=False)
    return flags


def main(arguments: Sequence[str]) -> int:
    Signals()  # never deferred, so they end the process at once
    options, given = parser().read(arguments)
    if (options.load is None) == (options.follow is None):
        raise UserError("tune eval: give either --load FILE or --follow DIR")
    if options.follow and options.predictions:
        raise UserError("--predictions goes with --load, not with --follow")
    if options.follow and options.split == "test":
        raise UserError("--split test goes with --load: the test split must not choose among epochs")
    import_torch()
    from tuner.train.distributed.group import ProcessGroup
    from tuner.train.evaluate.evaluator import Evaluator, named_for
    from tuner.train.evaluate.follow import follow
    from tuner.train.outputs.progress import scores
    from tuner.train.weights import read_file

    group = ProcessGroup(find_rank(), given.get("device", "auto"), options.follow or Path.cwd())
    evaluator = Evaluator(given, group, options.classes, options.split)
    if options.load:
        content = group.run_on_main(lambda: read_file(options.load))
        results = iter([evaluator.evaluate(content, options.load, options.predictions)])
    else:
        results = follow(options.follow, evaluator, options.patience)
    rows = []
    for row in results:
        row = named_for(options.split, row)
        rows.append({name: value if math.isfinite(value) else None for name, value in row.items()})
        if group.is_main and not options.json:
            epoch = f"epoch {row['epoch']} | " if "epoch" in row else ""
            print(
                f"{epoch}{scores(row, options.split)} | {row[f'{options.split}_count']:,} images", flush=True
            )
    if group.is_main and options.json:
        print(json.dumps(rows))
    evaluator.close()
    group.close()
    return 0
