from typing import Annotated, Any

from tuner.cli import options
from tuner.cli.commands.resume import resume_sweeps
from tuner.cli.options import option


def confirm(
    out: options.Out,
    entry: options.Entry = None,
    top: Annotated[int, option("N", "How many of the best to repeat.", minimum=1)] = 3,
    seeds: Annotated[int, option("N", "Fresh seeds for each.", minimum=2)] = 3,
    gpu_hours: options.GpuHours = None,
    wait: options.Wait = False,
) -> None:
    """Rerun the best on fresh seeds. `tune best` then says how sure it is."""
    from tuner.control.submission.resume import Changes
    from tuner.space.sweep import Confirm

    search: dict[str, Any] = {"confirm": Confirm(top, seeds)}
    if gpu_hours is not None:
        search["gpu_hours"] = gpu_hours
    resume_sweeps(out, entry, Changes(search=search), wait)
