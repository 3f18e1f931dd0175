"""An entry's stages. Each is a sweep of its own, which begins when the one before it has finished.

`search.then` makes two, and hands the best configurations on. `search.scales` makes one for each scale, and
hands on all that was measured. `tune promote` makes a stage like that of `then`, in a fresh folder.
Other modules ask this one, and need not know which of them made a stage.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.space import grid
from tuner.space.entries.sections import RESOURCE_KEYS
from tuner.space.entries.values import distinct
from tuner.space.formulas import may_run, worked_out
from tuner.space.schema.validation import validate_keys
from tuner.space.spelling import spell
from tuner.space.sweep import Params, Promoted, Resources, SearchSpec, Stage, Sweep
from tuner.space.text.document import NOWHERE, Location

_THEN, _SCALE = "_then", "_scale"
_FEWER_TRIALS = 0.6  # each scale's part of `search.trials`, against that of the one before it


def number_of(sweep: Sweep) -> int:
    """How many stages come before it."""
    return sweep.stage.number if sweep.stage else 0


def first_name(sweep: Sweep) -> str:
    """The name of the entry that made this stage."""
    if not (sweep.stage and sweep.stage.shares_budget):
        return sweep.name
    return sweep.name.removesuffix(f"{_SCALE}{sweep.stage.number + 1}" if sweep.search.scales else _THEN)


def stage_names(sweep: Sweep) -> list[str]:
    """The names of all stages of the sweep's entry, in order, its own among them."""
    first = first_name(sweep)
    if sweep.search.scales:
        return [first, *(f"{first}{_SCALE}{n + 1}" for n in range(1, len(sweep.search.scales)))]
    return [first, first + _THEN] if sweep.search.then or first != sweep.name else [first]


def later_names(sweep: Sweep) -> list[str]:
    names = stage_names(sweep)
    return names[names.index(sweep.name) + 1 :]


def stage_values(sweep: Sweep) -> Params:
    """The values that make it the stage that it is. Results with other ones are never compared with its."""
    return sweep.stage.set if sweep.stage else sweep.search.scales[0].set if sweep.search.scales else {}


def stage_keys(sweep: Sweep) -> list[str]:
    """The keys that any stage of its entry sets."""
    stages = [*sweep.search.scales, sweep.search.then, sweep.stage]
    return list(dict.fromkeys(key for stage in stages if stage for key in stage.set))


def in_words(values: Params) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in values.items())


def what_follows(sweep: Sweep) -> str:
    """A sentence about the later stages; empty for the last."""
    if then := sweep.search.then:
        return f"Then the best {then.top} are trained again with {in_words(then.set)}."
    later = [in_words(scale.set) for scale in sweep.search.scales[number_of(sweep) + 1 :]]
    return f"Then it goes on to {', then '.join(later)}, where the winner is trained." if later else ""


def own_part(sweep: Sweep) -> Sweep:
    """The sweep without what its entry asks only of other stages."""
    search = sweep.search
    if later_names(sweep):
        search = replace(search, confirm=None)
        search = replace(search, baseline=None, over={}) if search.scales else search
    if search.scales and (trials := _trials_of_scales(search)[number_of(sweep)]):
        search = replace(search, trials=trials + bool(search.baseline))
    return replace(sweep, search=search)


def _trials_of_scales(search: SearchSpec) -> list[int | None]:
    """`search.trials` shared out. A scale that has its own `trials` gets those first."""
    caps = [scale.trials for scale in search.scales]
    if search.trials is None:
        return caps
    parts = [1] * len(caps)
    for _ in range(min(search.trials, grid.MOST_POINTS) - len(caps)):
        wanting = [n for n, cap in enumerate(caps) if parts[n] < (cap or math.inf)]
        if not wanting:
            break
        parts[min(wanting, key=lambda n: (not caps[n], parts[n] / (caps[n] or _FEWER_TRIALS**n)))] += 1
    return [*parts]


def with_resources(resources: Resources, written: Params, location: Location = NOWHERE) -> Resources:
    return replace(resources, **validate_keys(written, RESOURCE_KEYS, location))


def own_resources(sweep: Sweep) -> Resources:
    """What its jobs ask for. The first stage's `resources` are the entry's, which the others build on."""
    scales = [] if sweep.stage else sweep.search.scales
    return with_resources(sweep.resources, scales[0].resources) if scales else sweep.resources


def at_scale(sweep: Sweep, values: Params) -> Sweep:
    return replace(sweep, fixed=sweep.fixed | values)


def later_stages(first: Sweep) -> list[Sweep]:
    """The stages that follow an entry's own sweep, before anything has been handed on to them."""
    if then := first.search.then:
        stage = Stage(first.name, then.set, shares_budget=True)
        return [promoted_stage(first, stage, with_resources(first.resources, then.resources))]
    names, stages = stage_names(first), []
    search = replace(first.search, method="auto", stopping="none", start=[], from_=[])
    runs, repeats = _trainings_for_an_answer(search)
    for number, scale in [] if first.stage else list(enumerate(search.scales))[1:]:
        sweep = replace(
            at_scale(first, scale.set),
            name=names[number],
            search=search,
            resources=with_resources(first.resources, scale.resources),
            earlier=[],
            stage=Stage(
                names[number - 1],
                scale.set,
                shares_budget=True,
                number=number,
                last_runs=runs,
                last_repeats=repeats,
            ),
        )
        stages.append(replace(sweep, search=replace(own_part(sweep).search, trials=search.trials)))
    return stages


def _trainings_for_an_answer(search: SearchSpec) -> tuple[int, int]:
    """The runs of one configuration and of the baseline, and the repeats that would confirm the best."""
    extra, confirm = bool(search.baseline), search.confirm
    runs = math.prod(map(len, search.over.values()))
    folds = math.prod(len(values) for key, values in search.over.items() if key != "seed")
    return (1 + extra) * runs, (confirm.top + extra) * confirm.seeds * folds if confirm else 0


def with_each_stages_values(first: Sweep) -> Iterator[Sweep]:
    """For each stage, a sweep that has every point that the stage may come to train."""
    over = first.search.over
    for stage in _each_stage(first):
        yield replace(stage, choices=stage.choices | over)


def _each_stage(first: Sweep) -> Iterator[Sweep]:
    yield first
    if not (then := first.search.then):
        yield from later_stages(first)
        return
    yield replace(
        first,
        fixed=first.fixed | then.set,
        choices=_without(first.choices, then.set),
        ranges=_without(first.ranges, then.set),
        cases=[_without(case, then.set) for case in first.cases],
        case_ranges=[_without(ranges, then.set) for ranges in first.case_ranges],
        formulas=_without(first.formulas, then.set),
        search=replace(first.search, baseline=first.search.baseline and first.search.baseline | then.set),
    )


def check_stage(sweep: Sweep, changed: Params, location: Location) -> None:
    keys, varying = grid.all_keys(sweep), grid.varying(sweep)
    for key in changed:
        if key in sweep.search.over:
            raise location[key].error("takes all the values of search.over in every stage; remove it here")
        if key not in keys:
            fix = did_you_mean(key, keys) or "; give it its first stage's value there"
            raise location[key].error(f"is not a key of {sweep.name}{fix}")
    if all(key not in varying and sweep.fixed.get(key) == value for key, value in changed.items()):
        raise location.error("changes nothing, so the same trainings would be repeated; give other values")


def promoted_stage(sweep: Sweep, stage: Stage, resources: Resources) -> Sweep:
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
        name=sweep.name + _THEN * stage.shares_budget,
        fixed=sweep.fixed | stage.set,
        formulas=_without(sweep.formulas, stage.set),
        choices={},
        ranges={},
        case_ranges=[],
        earlier=[],
        search=kept,
        resources=resources,
        stage=stage,
    )
    return with_promoted(empty, stage.promoted)


def carried_over(sweep: Sweep, params: Params, changed: Params) -> Params | None:
    """An earlier stage's configuration with the next one's values. None if it may not run with them."""
    point = worked_out(_without(sweep.formulas, changed), params | changed)
    return point if may_run(sweep, point) else None


def with_promoted(sweep: Sweep, promoted: Sequence[Promoted]) -> Sweep:
    assert sweep.stage
    points = (carried_over(sweep, sweep.fixed | each.params, sweep.stage.set) for each in promoted)
    cases = [
        {key: value for key, value in point.items() if key not in sweep.fixed or sweep.fixed[key] != value}
        for point in distinct(_without(point, sweep.formulas) for point in points if point)
    ]
    return replace(sweep, cases=cases, stage=replace(sweep.stage, promoted=list(promoted)))


def with_what_was_handed(sweep: Sweep, before: Sweep | None) -> Sweep:
    """A later stage with what an earlier version of it had been handed; with None, nothing."""
    assert sweep.stage
    handed = before.stage if before and before.stage else Stage("", {})
    if sweep.search.scales:
        return replace(sweep, stage=replace(sweep.stage, measured=handed.measured))
    return with_promoted(sweep, handed.promoted)


def _without(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
