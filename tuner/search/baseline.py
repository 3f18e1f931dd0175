"""`search.baseline`: the user's known recipe."""

from tuner.programs.kinds import program_of
from tuner.space.sweep import Params, Sweep


def baseline_params(sweep: Sweep) -> Params | None:
    """With every key resolved."""
    return None if sweep.search.baseline is None else sweep.fixed | sweep.search.baseline


def is_baseline(sweep: Sweep, params: Params) -> bool:
    if "baseline" not in sweep.derived:
        wanted = baseline_params(sweep)
        wanted = program_of(sweep).identity(wanted) if wanted else {}
        in_cases = {key for case in [*sweep.cases, *sweep.case_ranges] for key in case}
        sweep.derived["baseline"] = wanted, in_cases - {*wanted, "seed"}
    wanted, of_other_cases = sweep.derived["baseline"]
    has_its_values = all(key in params and params[key] == value for key, value in wanted.items())
    return bool(wanted) and has_its_values and of_other_cases.isdisjoint(params)
