from typing import Annotated

from tuner.cli import options
from tuner.cli.options import argument
from tuner.cli.views.text import paragraph, print_lines


def stop(
    out: options.Out,
    trials: Annotated[
        list[str], argument("TRIAL...", "Ids, as `tune status` lists them, or config strings.")
    ],
) -> None:
    """Stop these trials for good. The sweep goes on."""
    from tuner.common.state import WAITING, State
    from tuner.control import steering
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps.folder import sweeps_in

    for record in steering.stop(sweeps_in(resolve_out(out)), trials):
        if record.state == State.RUNNING:
            what = "is told to save and stop"
        else:
            what = (
                "is stopped" if record.state in (*WAITING, State.CANCELLED) else f"was {record.state} already"
            )
        print_lines(paragraph(f"{record.short_id} {what}: {record.config}", hang=2))
