from typing import Annotated

from tuner.cli import options
from tuner.cli.commands.resume import changes_from
from tuner.cli.commands.submit import wait_for_result
from tuner.cli.options import flag, option


def promote(
    out: options.Out,
    top: Annotated[int, option("N", "How many of the best.", minimum=1)] = 3,
    values: Annotated[
        list[str] | None, option("KEY=VALUE", "What changes. May be repeated.", "--set")
    ] = None,
    new: Annotated[str | None, option("NEW", "The fresh folder. Default: OUT-promoted.", "--out")] = None,
    entry: options.Entry = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    new_code: Annotated[bool, flag("--new-code", "Use the code as it is now, not as it was frozen.")] = False,
    wait: options.Wait = False,
) -> None:
    """Train the best again, with more epochs or other values."""
    from tuner.cli.views.submission import announce
    from tuner.control.stages import promoting
    from tuner.space.entries.overrides import Override
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps.folder import sweeps_in

    source = promoting.stage_to_promote(sweeps_in(resolve_out(out), entry))
    changes = changes_from(job_options, new_code=new_code)
    submitted = promoting.promote(source, top, dict(map(Override.parse, values or ())), new, changes)
    announce(submitted, hints=not wait)
    if wait:
        wait_for_result(submitted.folder)
