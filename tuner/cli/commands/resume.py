from typing import TYPE_CHECKING, Annotated, Any

from tuner.cli import options
from tuner.cli.commands.submit import wait_for_result
from tuner.cli.options import flag, option

if TYPE_CHECKING:
    from tuner.control.submission.resume import Changes


def resume(
    out: options.Out,
    entry: options.Entry = None,
    failed: Annotated[bool, flag("--failed", "Try failed trials again.")] = False,
    new_code: options.NewCode = False,
    keep_results: options.KeepResults = False,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    gpu_hours: options.GpuHours = None,
    trials: Annotated[int | None, option("N", "A new total of trials for the search.", minimum=1)] = None,
    take_over: Annotated[
        bool, flag("--take-over", "Restart trials left running on another machine or cluster.")
    ] = False,
    wait: options.Wait = False,
) -> None:
    """Continue after a cancel or a halt, or give a search more. What you change is recorded."""
    search = {
        key: value for key, value in [("gpu_hours", gpu_hours), ("trials", trials)] if value is not None
    }
    changes = changes_from(
        job_options,
        search=search,
        new_code=new_code,
        keep_results=keep_results,
        failed=failed,
        take_over=take_over,
    )
    resume_sweeps(out, entry, changes, wait)


def changes_from(job_options: options.JobOptions, **others: Any) -> "Changes":
    from tuner.control.submission.resume import Changes
    from tuner.space.entries.sections import RESOURCE_KEYS
    from tuner.space.schema.validation import validate
    from tuner.space.text.document import Location

    given = job_options.resources().items()
    resources = {key: validate(value, RESOURCE_KEYS[key], Location(f"--{key}")) for key, value in given}
    return Changes(resources, **job_options.site(), **others)


def resume_sweeps(out: str, entry: str | None, changes: "Changes", wait: bool) -> None:
    from tuner.cli.views.submission import announce
    from tuner.control.submission.resume import resume_all
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps.folder import sweeps_in

    folder = resolve_out(out)
    resumed = None
    for following in resume_all(sweeps_in(folder, entry), changes):
        if resumed:
            announce(resumed, hints=False)
        resumed = following
    if resumed:
        announce(resumed, hints=not wait)
    if wait:
        wait_for_result(folder, entry)
