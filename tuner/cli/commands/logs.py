from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.options import argument, flag
from tuner.cli.views.text import note
from tuner.common.errors import UserError


def logs(
    out: Annotated[str | None, options.folder_argument("[OUT]", "A run folder. Default: the newest.")] = None,
    trial: Annotated[
        str | None,
        argument("[TRIAL]", "A rank, part of a config string, or a job id. Default: a running one."),
    ] = None,
    where: options.Where = None,
    follow: Annotated[bool, flag("--follow", "Go on until the trial ends.", "-f")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, help="From the end of each file.")] = 40,
    workers: Annotated[bool, flag("--workers", "The workers' own logs instead.")] = False,
) -> None:
    """Show what a trial printed."""
    from tuner.control import logs as reading
    from tuner.report.load.folders import nothing_yet, short_path
    from tuner.store.paths import check_run_folder, resolve_out, run_folders

    folder = resolve_out(out) if out else next(iter(run_folders()), None)
    if folder is None:
        raise UserError(nothing_yet())
    check_run_folder(folder)
    chosen = None if workers else reading.choose_trial(folder, trial, where or [])
    if not workers and not (chosen and chosen.attempts):
        note("It has not started yet." if trial else "No trial has started yet; these are the workers' logs.")
    source = reading.Source(folder, chosen)
    shown = None
    for path, text in reading.pieces(source.files, lines, lambda: follow and source.goes_on()):
        if path != shown:
            print(f"==> {short_path(path)} <==")
            shown = path
        print(text, end="" if follow or text.endswith("\n") else "\n", flush=True)
