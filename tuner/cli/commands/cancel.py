from typing import Annotated

from tuner.cli import options
from tuner.cli.options import flag
from tuner.cli.views.text import note
from tuner.common.wording import count


def cancel(
    out: options.Out,
    entry: options.Entry = None,
    now: Annotated[bool, flag("--now", "Do not wait for running trials to save.")] = False,
) -> None:
    """Stop a sweep. Running trials save first, and `tune resume` continues."""
    from tuner.control.cancel import cancel as cancel_sweeps
    from tuner.report.load.folders import as_typed
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps.folder import sweeps_in

    folder = resolve_out(out)
    result = cancel_sweeps(
        sweeps_in(folder, entry), now=now, on_wait=lambda: note("Letting running trials save...")
    )
    if not result.sweeps:
        print("It has finished already; there is nothing to cancel.")
        return
    if not result.slurm_answered:
        note("Slurm did not answer, or the jobs are another user's. They will end by themselves.")
    stopped = f" {count(result.saved, 'running trial')} stopped." if result.saved else ""
    killed = f" {count(result.killed, 'trial')} had no time to save." if result.killed else ""
    print(f"Cancelled.{stopped}{killed}\n\n  tune resume {as_typed(folder)}   # continue")
