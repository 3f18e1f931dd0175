"""`search.baseline`: the user's known recipe."""

from tuner.programs.kinds import program_of
from tuner.space.formulas import worked_out
from tuner.space.sweep import Params, Sweep


def baseline_params(sweep: Sweep) -> Params | None:
    """The baseline's values together with the fixed ones; None if the search has no baseline."""
    baseline = sweep.search.baseline
    return None if baseline is None else worked_out(sweep.formulas, sweep.fixed | baseline)


def is_baseline(sweep: Sweep, params: Params) -> bool:
    """True if `params` are the baseline's values, with no key of another case among them."""
    if not (recipe := baseline_params(sweep)):
        return False
    wanted = program_of(sweep).identity(recipe)
    if any(key not in params or params[key] != value for key, value in wanted.items()):
        return False
    in_cases = {key for case in [*sweep.cases, *sweep.case_ranges] for key in case}
    return (in_cases - {*wanted, "seed"}).isdisjoint(params)
