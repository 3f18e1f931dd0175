"""Reading an entry for the built-in trainer: its keys, its model, and what is wrong only in combination."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.classic import fields as classic
from tuner.common.errors import UserError, did_you_mean
from tuner.space import grid
from tuner.space.entries.dimensions import read_dimensions
from tuner.space.entries.entry import MASTER, RESERVED, Entry, Given
from tuner.space.entries.load import build_sweep
from tuner.space.entries.overrides import Override, apply_overrides
from tuner.space.entries.scales import read_scales
from tuner.space.entries.values import Reader, distinct
from tuner.space.formulas import may_run, worked_out
from tuner.space.schema.keys import Keys
from tuner.space.stages import later_stages, with_each_stages_values
from tuner.space.sweep import Params, Sweep
from tuner.space.text.document import Location
from tuner.train.models.catalogue import LISTED, check_model
from tuner.train.settings import DEFAULTS, SETTINGS, Conflict, check_together

_KNOWN = (*SETTINGS, *classic.COUNTS, *classic.IGNORED)
_METRICS = ("val_top1", "val_top5", "val_loss", "train_top1", "train_loss", "seconds", "images_per_second")
_NUMBERS = (*_METRICS, "parameters", "peak_memory_mb")
_MOST_CHECKED = 3000  # combinations, so that loading stays quick
# The schedules that read each of these keys.
_READ_BY = {
    "lr_gamma": {"fixedStep", "fixedStep2", "step", "schedule"},
    "lr_gamma_freq": {"fixedStep", "fixedStep2"},
    "milestones": {"schedule"},
    "rates": {"specified"},
}


def _explain_unknown(key: str) -> str:
    if key in ("lr", "learning_rate"):
        return "; did you mean lr_value?"
    listed = '; `tune train --help` lists the settings, and your own program needs a "command"'
    return did_you_mean(key, (*_KNOWN, *RESERVED)) or listed


KEYS = Keys(
    declared=SETTINGS,
    defaults={key: DEFAULTS[key] for key in (*classic.FIELDS, *DEFAULTS)},  # in the order of a grid
    ignored=classic.IGNORED,
    explain_unknown=_explain_unknown,
)


def read_trainer_entry(entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
    apply_overrides(entry, overrides, KEYS, notes)
    if not _gives_model(entry):
        entry.values["model"] = Given(_model_from_name(entry, notes), entry.location, layer=0)
    reader = Reader(KEYS, notes)
    dimensions = read_dimensions(entry, reader)
    sweep = build_sweep(entry, dimensions, reader)
    for each in with_each_stages_values(sweep):
        _check(each, entry, dimensions.locations)
    _check_stages_differ(sweep, entry)
    notes += _warnings(sweep, entry, dimensions.locations)
    return sweep


def forget_trainer_keys(entry: Entry, program_keys: Collection[str]) -> None:
    """Drop what MASTER, or an entry named after a model, meant for the trainer and not for this program."""
    for_trainer = [
        layer
        for layer, name in enumerate(entry.layers, 1)
        if name == MASTER or model_in(name)
        if not any(entry.has(key, by_layer=layer) for key in program_keys)
    ]
    for key, given in list(entry.values.items()):
        cases = given.value if key == "cases" and isinstance(given.value, list) else []
        keys = [key, *(name for case in cases if isinstance(case, dict) for name in case)]
        if given.layer <= max(for_trainer, default=0) and any(name in _KNOWN for name in keys):
            del entry.values[key]


def model_in(name: str) -> str | None:
    """The longest model name that an entry's name begins with: `vgg11_bn` for `vgg11_bn_first`."""
    words = name.split("_")
    for length in range(len(words), 0, -1):
        start = "_".join(words[:length])
        for model in (start, start.lower()):
            with suppress(UserError):
                check_model(model)
                return model
    return None


def _gives_model(entry: Entry) -> bool:
    cases = entry.values["cases"].value if entry.has("cases") else None
    if "model" in entry.values or any("model" in scale.set for scale in read_scales(entry, Reader(KEYS, []))):
        return True
    if not cases or not isinstance(cases, list):
        return False
    return all(map(_names_model, cases))


def _names_model(case: object) -> bool:
    if not isinstance(case, dict):
        return False
    inner = case.get("cases")
    return "model" in case or (isinstance(inner, list) and bool(inner) and all(map(_names_model, inner)))


def _model_from_name(entry: Entry, notes: list[str]) -> str:
    if entry.first_word and model_in(entry.first_word) == entry.first_word:
        return entry.first_word
    near = did_you_mean(entry.name.partition("_")[0], LISTED)
    for name in entry.lineage:
        if "_" in name.partition(":")[2]:
            raise entry.location.error('the name does not show where module:callable ends; add a "model" key')
        if model := model_in(name):
            if near and name != entry.name:
                notes.append(
                    f"{entry.location}: its name has no model, so it trains {model} like its base{near}"
                )
            return model
    raise entry.location.error(
        f"the entry's name does not begin with a model{near or '.'} Name it MODEL_SOMETHING "
        '(see `tune models`), or give it a "model", or a "command" for your own program'
    )


def _check(sweep: Sweep, entry: Entry, locations: Mapping[str, Location]) -> None:
    if sweep.search.metric not in _METRICS:
        location = entry.sections["search"]["metric"].location
        raise location.error(f"the trainer has no such metric; choose from {', '.join(_METRICS)}")
    for name in sweep.search.numbers:
        if name not in (*_NUMBERS, *SETTINGS):
            is_second = sweep.search.trade_off and sweep.search.trade_off.metric == name
            location = entry.sections["search"]["trade_off" if is_second else "require"].location
            fix = did_you_mean(name, _NUMBERS) or f"; it reports {', '.join(_NUMBERS)}"
            raise location.error(f"the trainer reports no {name}{fix}")
    if "model" in sweep.formulas:
        raise locations["model"].error("names a trial's folder, so it cannot have a formula; use `cases`")
    for key in grid.varying(sweep):
        if not SETTINGS[key].affects_results:
            raise locations[key].error(
                f"{key} is not part of a trial's name, so it cannot be searched; give one value, "
                "or make an entry for each"
            )
        if key == "val_fraction":
            raise locations[key].error(
                "trials that validate on different images cannot be ranked; give one value"
            )
    with locations.get("model", entry.location).blamed():
        for model in grid.values_of(sweep, "model"):
            check_model(model)
    for params in _combinations(sweep):
        try:
            check_together(params)
        except Conflict as conflict:
            given = (locations[key] for key in conflict.keys if key in locations)
            raise next(given, entry.location).error(str(conflict)) from None


def _check_stages_differ(first: Sweep, entry: Entry) -> None:
    """Refuse scales whose trials have the same names, and so would take each other's results."""
    stages = [first, *later_stages(first)]
    if len({stage.fixed.get("data") for stage in stages}) > 1:
        raise entry.location.error("all stages read the same data; to train on less of it, set subset")
    named = [{key: of for key, of in each.fixed.items() if SETTINGS[key].affects_results} for each in stages]
    if first.search.scales and len(distinct(named)) < len(stages):
        raise entry.sections["search"]["scales"].location.error(
            "two scales differ only in settings that change no result; set model, epoch, subset or the like"
        )


def _combinations(sweep: Sweep) -> Iterator[Params]:
    """Every point with every end of the ranges, or a sample when those are very many."""
    ends = {key: [span.low, span.high] for key, span in sweep.ranges.items()}
    corners = replace(sweep, choices=sweep.choices | ends)
    if sweep.search.baseline:
        yield worked_out(sweep.formulas, sweep.fixed | sweep.search.baseline)
    if grid.size(corners) <= _MOST_CHECKED and not sweep.case_ranges:
        yield from grid.points(corners)
        return
    generator = random.Random(0)
    drawn = (grid.draw(sweep, generator, ends_only=True) for _ in range(_MOST_CHECKED))
    yield from (params for params in drawn if may_run(sweep, params))


def _warnings(sweep: Sweep, entry: Entry, locations: Mapping[str, Location]) -> Iterator[str]:
    schedules = grid.values_of(sweep, "step_type")
    for key in grid.varying(sweep):
        if SETTINGS[key].label_only:
            yield f"{locations[key]}: {key} is only a label, so varying it repeats the same training"
        elif key in _READ_BY and not _READ_BY[key].intersection(schedules):
            yield f"{locations[key]}: unused by step_type {schedules[0]}, so varying it repeats the training"
    for key in classic.IGNORED:
        given = entry.values.get(key)
        if given and isinstance(given.value, list) and len(given.value) > 1:
            yield f"{given.location}: is accepted and ignored, so its values add no trials"
