"""`search.baseline`: the user's known recipe."""

from tuner.programs.kinds import program_of
from tuner.space.sweep import Params, Sweep


def baseline_params(sweep: Sweep) -> Params | None:
    """With every key resolved."""
    return None if sweep.search.baseline is None else sweep.fixed | sweep.search.baseline


def is_baseline(sweep: Sweep, params: Params) -> bool:
    if "baseline" not in sweep.derived:
        wanted = baseline_params(sweep)
        sweep.derived["baseline"] = wanted and program_of(sweep).identity(wanted)
    wanted = sweep.derived["baseline"]
    return bool(wanted) and all(key in params and params[key] == value for key, value in wanted.items())
