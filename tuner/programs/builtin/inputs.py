"""What the trainer's trials start from, data and weights, as seen before they are queued."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from tuner.common.errors import UserError
from tuner.programs.program import Call
from tuner.space import grid
from tuner.space.sweep import Params, Sweep
from tuner.train.errors import MissingLibrary
from tuner.train.models import catalogue

READINESS = "tuner.train.readiness"
_PATIENCE = 10  # seconds


def describe_data(sweep: Sweep, data: str, seconds: float, runs_here: bool) -> list[str]:
    from tuner.train.data.preview import preview
    from tuner.train.data.selection import check_trainable

    is_searched = "subset" in grid.varying(sweep)
    subset = 1.0 if is_searched else sweep.fixed.get("subset", 1.0)
    try:
        dataset = preview(data, max(grid.values_of(sweep, "val_fraction"), default=0.0), subset, seconds)
    except MissingLibrary:
        if runs_here:
            raise
        return ["not counted, as only the image can read it; each trial's log gives the counts"]
    if dataset is None:
        return [f"too large to count in {seconds:g} s; `tune data show {shlex.quote(data)}` counts it"]
    check_trainable(dataset, data)
    return [dataset.summary() + ", before `subset`" * is_searched, *dataset.notes]


def is_parquet(data: str | None) -> bool:
    from tuner.train.data.formats.layout import recognise

    with suppress(UserError):  # the check of the data tells of it
        return data is not None and recognise(data) == "parquet"
    return False


def check_test_split(params: Params, data: str | None) -> None:
    """Refuse small data without a test split at once, to spare a job. The job checks the same."""
    from tuner.train.data.preview import preview
    from tuner.train.data.selection import no_test_split

    if data is None or params.get("fake"):
        raise UserError("the winner was trained on fake data, which has no test split")
    with suppress(MissingLibrary):
        dataset = preview(data, params.get("val_fraction", 0.0), 1.0, _PATIENCE)
        if dataset is not None and dataset.test is None:
            raise UserError(f"{data}: {no_test_split(dataset)}")


def check_weights(sweep: Sweep, project: Path) -> list[str]:
    files = [project / Path(name).expanduser() for name in grid.values_of(sweep, "weights") if name]
    for path in files:
        if not (os.access(path, os.R_OK) and path.is_file()):
            fix = "correct the path, which starts from the project's folder; or set pretrained in its place"
            raise UserError(f"weights: {path} is not a file that you can read; {fix}")
    return [*map(str, files), *(f"the published weights of {model}" for model in _pretrained_models(sweep))]


def pretrained_folder(sweep: Sweep, sweep_folder: Path, project: Path) -> Path:
    given = sweep.fixed.get("pretrained_dir")
    return project / Path(given).expanduser() if given else sweep_folder / "pretrained"


def fetching(sweep: Sweep, folder: Path) -> Call | None:
    pretrained = _pretrained_models(sweep)
    missing = [model for model in pretrained if not (folder / catalogue.weights_file_name(model)).exists()]
    unchecked = [
        name
        for name in grid.values_of(sweep, "model")
        if catalogue.timm_name(name) and name not in pretrained
    ]
    if not (missing or unchecked):
        return None
    return Call(READINESS, "fetch", [unchecked, missing, str(folder)], [folder] if missing else [])


def _pretrained_models(sweep: Sweep) -> list[str]:
    models = []
    for case in sweep.cases or [{}]:
        options = {key: [value] for key, value in sweep.fixed.items()} | sweep.choices
        options |= {key: [value] for key, value in case.items()}
        if any(options.get("pretrained", ())):
            models += options["model"]
    return list(dict.fromkeys(models))
