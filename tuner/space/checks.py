"""What is wrong, or merely suspicious, only when a whole sweep is seen together."""

import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tuner.classic import fields as classic
from tuner.errors import UserError
from tuner.space import grid
from tuner.space.document import Place
from tuner.space.entry import Entry
from tuner.space.quantities import format_time
from tuner.space.sweep import Params, Sweep
from tuner.train.models.catalogue import check_model
from tuner.train.settings import SETTINGS, check_together

_MOST_CHECKED = 3000  # combinations, so that loading stays quick
_TRAINER_METRICS = (
    *("val_top1", "val_top5", "val_loss", "train_top1", "train_loss"),
    *("seconds", "images_per_second"),
)
_SHELL_OPERATORS = ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")
# The schedules that read each of these keys.
_READ_BY = {
    "lr_gamma": {"fixedStep", "fixedStep2", "step", "schedule"},
    "lr_gamma_freq": {"fixedStep", "fixedStep2"},
    "milestones": {"schedule"},
    "rates": {"specified"},
}


def check_size(sweep: Sweep, entry: Entry) -> None:
    size = grid.size(sweep)
    if sweep.search.is_exhaustive and size > grid.MOST_POINTS:
        factors = [f"{len(values)} {key}" for key, values in sweep.choices.items()]
        factors += [f"{len(sweep.cases)} cases"] if sweep.cases else []
        raise entry.place.error(
            f"this grid has {size:,} points ({' x '.join(factors)}), and {grid.MOST_POINTS:,} is the most; "
            'shorten the lists, or sample them with "search": {"method": "auto", "trials": 100}'
        )


def check_trainer_values(sweep: Sweep, entry: Entry, places: Mapping[str, Place]) -> None:
    if sweep.search.metric not in _TRAINER_METRICS:
        place = entry.sections["search"]["metric"].place
        raise place.error(f"the trainer has no such metric; choose from {', '.join(_TRAINER_METRICS)}")
    for key in grid.varying(sweep):
        if not SETTINGS[key].affects_results:
            raise places[key].error(
                f"{key} is not part of a trial's name, so it cannot be searched; give one value, "
                "or make an entry for each"
            )
    with places.get("model", entry.place).blamed():
        for model in _all_values(sweep, "model"):
            check_model(model)
    for params in _combinations(sweep):
        try:
            check_together(params)
        except UserError as error:
            named = (places[word] for word in re.findall(r"\w+", str(error)) if word in places)
            raise next(named, entry.place).error(str(error)) from None


def _combinations(sweep: Sweep) -> Iterator[Params]:
    """Every point with every end of the ranges, or a sample when those are very many."""
    ends = {key: [span.low, span.high] for key, span in sweep.ranges.items()}
    corners = replace(sweep, choices=sweep.choices | ends)
    if grid.size(corners) <= _MOST_CHECKED:
        yield from grid.points(corners)
        return
    pick = random.Random(0).choice
    for _ in range(_MOST_CHECKED):
        yield sweep.fixed | pick(sweep.cases or [{}]) | {key: pick(of) for key, of in corners.choices.items()}


def _all_values(sweep: Sweep, key: str) -> list[str]:
    return sweep.choices.get(key) or [case[key] for case in sweep.cases if key in case] or [sweep.fixed[key]]


def trainer_warnings(sweep: Sweep, entry: Entry, places: Mapping[str, Place]) -> Iterator[str]:
    schedules = _all_values(sweep, "step_type")
    for key in grid.varying(sweep):
        if SETTINGS[key].label_only:
            yield f"{places[key]}: {key} is only a label, so varying it repeats the same training"
        elif key in _READ_BY and not _READ_BY[key].intersection(schedules):
            yield f"{places[key]}: unused by step_type {schedules[0]}, so varying it repeats the training"
    for key in classic.IGNORED:
        given = entry.values.get(key)
        if given and isinstance(given.value, list) and len(given.value) > 1:
            yield f"{given.place}: is accepted and ignored, so its values add no trials"


def program_warnings(sweep: Sweep, entry: Entry) -> Iterator[str]:
    place = entry.values["command"].place
    for operator in _SHELL_OPERATORS:
        if operator in (sweep.command or ()):
            yield f"{place}: no shell runs this, so the program gets {operator} as an ordinary argument"
    if sweep.search.confirm and not any("{seed}" in argument for argument in sweep.command or ()):
        yield f"{place}: confirming changes `seed`; pass {{seed}} here, unless the program reads TUNE_PARAMS"


def resource_warnings(sweep: Sweep, entry: Entry) -> Iterator[str]:
    """Slurm's units for these spellings are seldom the ones that were meant."""
    given, asked = entry.sections["resources"], sweep.resources
    if asked.time and re.fullmatch(r"\d+:\d+", str(given["time"].value)):
        yield f"{given['time'].place}: to Slurm this is minutes:seconds, so {format_time(asked.time)}"
    if asked.memory and asked.memory <= 512 and str(given["memory"].value).isdigit():
        yield f"{given['memory'].place}: a bare number is megabytes; for gigabytes, write {asked.memory}G"
