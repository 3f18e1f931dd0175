from typing import TYPE_CHECKING, Annotated, Any

from tuner.cli import options
from tuner.cli.commands.submit import wait_for_result
from tuner.cli.options import flag

if TYPE_CHECKING:
    from tuner.control.resume import Changes


def resume(
    out: options.Out,
    entry: options.Entry = None,
    failed: Annotated[bool, flag("--failed", "Try failed trials again.")] = False,
    new_code: options.NewCode = False,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    gpu_hours: options.GpuHours = None,
    take_over: Annotated[
        bool, flag("--take-over", "Restart trials left running on another machine or cluster.")
    ] = False,
    wait: options.Wait = False,
) -> None:
    """Continue after a cancel or a halt, with the frozen entry. What you change is recorded."""
    search = {} if gpu_hours is None else {"gpu_hours": gpu_hours}
    changes = changes_from(job_options, search=search, new_code=new_code, failed=failed, take_over=take_over)
    resume_sweeps(out, entry, changes, wait)


def changes_from(job_options: options.JobOptions, **others: Any) -> "Changes":
    from tuner.control.resume import Changes
    from tuner.space.document import Location
    from tuner.space.sections import RESOURCE_KEYS
    from tuner.space.validation import validate

    given = job_options.resources().items()
    resources = {key: validate(value, RESOURCE_KEYS[key], Location(f"--{key}")) for key, value in given}
    return Changes(resources, **job_options.site(), **others)


def resume_sweeps(out: str, entry: str | None, changes: "Changes", wait: bool) -> None:
    from tuner.cli.views.submission import announce
    from tuner.control.resume import resume as resume_sweep
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps import sweeps_in

    folder = resolve_out(out)
    sweeps = sweeps_in(folder, entry)
    for sweep in sweeps:
        announce(resume_sweep(sweep, changes), hints=not wait and sweep is sweeps[-1])
    if wait:
        wait_for_result(folder, entry)
