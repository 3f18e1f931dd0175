from typing import Annotated

import typer

from tuner.cli.options import argument
from tuner.cli.views.text import note, paragraph, print_lines
from tuner.common.state import SweepState

DEMO_ENTRY = "smallnet_digits"


def demo(out: Annotated[str, argument("[OUT]", "The run folder.")] = "demo") -> None:
    """Run a small real sweep here, with no Slurm, GPU or download."""
    from tuner.cli.commands.best import print_ranking
    from tuner.cli.views.watch import watch
    from tuner.common.shipped_files import shipped
    from tuner.control.cancel import cancel
    from tuner.control.submission.submit import SubmitOptions, submit
    from tuner.report.load.folders import as_typed
    from tuner.space.entries.overrides import Override
    from tuner.store.sweeps.folder import sweeps_in

    options = SubmitOptions(
        DEMO_ENTRY,
        out=out,
        params=shipped("models") / "parameters.json",
        overrides=[Override("resources.gpus", 0)],
        cluster="workstation",
        data="digits",
        image="none",
    )
    folder = submit(options).folder
    about = "Tuning a small network on 1,797 handwritten digits (UCI; Alpaydin and Kaynak)."
    print_lines([*paragraph(about), ""])
    try:
        snapshot = watch(folder, DEMO_ENTRY)
    except KeyboardInterrupt:
        cancel(sweeps_in(folder, DEMO_ENTRY), now=False, on_wait=lambda: note("\nStopping..."))
        note("Stopped; `tune demo` continues.")
        raise typer.Exit(130) from None
    for worst in (False, True):
        print()
        print_ranking([folder], worst=worst, top=3)
    report = f"tune report {as_typed(folder)}"
    print(f"\n  {report}   # the pictures\n  {'tune init'.ljust(len(report))}   # a search of your own")
    if snapshot.sweeps[DEMO_ENTRY].state != SweepState.FINISHED:
        raise typer.Exit(1)
