"""The sweep that trains the best of another again, for `search.then` and `tune promote`."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.common.errors import did_you_mean
from tuner.space import grid
from tuner.space.conditions import allows
from tuner.space.entries.sections import RESOURCE_KEYS
from tuner.space.entries.values import distinct
from tuner.space.schema.validation import validate_keys
from tuner.space.sweep import Params, Promoted, Resources, SearchSpec, Stage, Sweep
from tuner.space.text.document import NOWHERE, Location

SUFFIX = "_then"


def check_stage(sweep: Sweep, changed: Params, location: Location) -> None:
    keys, varying = grid.all_keys(sweep), grid.varying(sweep)
    for key in changed:
        if key not in keys:
            fix = did_you_mean(key, keys) or "; give it its first stage's value there"
            raise location[key].error(f"is not a key of {sweep.name}{fix}")
    if all(key not in varying and sweep.fixed.get(key) == value for key, value in changed.items()):
        raise location.error("changes nothing, so the same trainings would be repeated; give other values")


def next_resources(sweep: Sweep, location: Location = NOWHERE) -> Resources:
    written = sweep.search.then.resources if sweep.search.then else {}
    return replace(sweep.resources, **validate_keys(written, RESOURCE_KEYS, location))


def next_stage(sweep: Sweep, stage: Stage, resources: Resources) -> Sweep:
    """A grid whose cases are the promoted configurations. It has none while the earlier stage runs."""
    search = sweep.search
    kept = SearchSpec(
        metric=search.metric,
        goal=search.goal,
        judge=search.judge,
        over=search.over,
        gpu_hours=search.gpu_hours if stage.shares_budget else None,
        confirm=search.confirm,
        baseline=search.baseline and search.baseline | stage.set,
        where=search.where,
        require=search.require,
        trade_off=search.trade_off,
    )
    empty = replace(
        sweep,
        name=sweep.name + SUFFIX * stage.shares_budget,
        fixed=sweep.fixed | stage.set,
        choices={},
        ranges={},
        case_ranges=[],
        earlier=[],
        search=kept,
        resources=resources,
        stage=stage,
    )
    return with_promoted(empty, stage.promoted)


def with_promoted(sweep: Sweep, promoted: Sequence[Promoted]) -> Sweep:
    assert sweep.stage
    stage = replace(sweep.stage, promoted=list(promoted))
    points = distinct(each.params | stage.set for each in promoted)
    cases = [
        {key: value for key, value in point.items() if key not in sweep.fixed or sweep.fixed[key] != value}
        for point in points
        if allows(sweep.search.where, point)
    ]
    return replace(sweep, cases=cases, stage=stage)
