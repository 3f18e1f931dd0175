from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import note
from tuner.common.errors import UserError


def submit(
    model: options.Model,
    sub_conf: options.SubConf = None,
    out_word: Annotated[str | None, argument("[OUT]", "The run folder. Default: the entry's name.")] = None,
    params: options.Params = options.DEFAULT_PARAMS,
    overrides: options.Overrides = None,
    out: Annotated[str | None, option("OUT", "The run folder: a path, or a name under runs/.")] = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    new_code: options.NewCode = False,
    keep_results: options.KeepResults = False,
    dry_run: Annotated[
        bool, flag("--dry-run", "Print the job script and the files that trials get, and do nothing.")
    ] = False,
    wait: options.Wait = False,
) -> None:
    """Check an entry, freeze it and queue its workers. Repeating it adds only what is missing."""
    from tuner.cli.views.submission import announce
    from tuner.control.submission import submit as submitting

    if out and out_word and out != out_word:
        raise UserError(f"The run folder is given twice, as {out_word} and as --out {out}; keep one")
    out = out_word if out is None else out
    changes, site = job_options.overrides(overrides), job_options.site()
    wanted = submitting.SubmitOptions(
        model, sub_conf, out, params, changes, new_code=new_code, keep_results=keep_results, **site
    )
    if dry_run:
        plan = submitting.plan(wanted)
        note(*plan.notes, *plan.about_files(), *plan.about_time())
        print(plan.script, end="")
        return
    submitted = submitting.submit(wanted)
    announce(submitted, hints=not wait)
    if wait:
        wait_for_result(submitted.folder, submitted.sweep.name)


def wait_for_result(folder: Path, sweep: str | None = None) -> None:
    """Show progress until the end, and exit 1 unless the sweeps finished with a result."""
    from tuner.cli.commands.best import print_ranking
    from tuner.cli.views.watch import watch
    from tuner.control.waiting import has_result
    from tuner.report.load.folders import open_folders
    from tuner.space.stages import later_names

    try:
        snapshot = watch(folder, sweep)
        for later in later_names(snapshot.sweeps[sweep].sweep) if sweep else ():
            if later in open_folders([folder])[0].snapshot.sweeps:
                snapshot, sweep = watch(folder, later), later
    except KeyboardInterrupt:
        note("\nStopped watching. The sweep goes on; `tune cancel` stops it.")
        raise typer.Exit(130) from None
    print()
    print_ranking([folder])
    names = [name for name in snapshot.sweeps if sweep in (None, name)]
    if not all(has_result(snapshot, name) for name in names):
        raise typer.Exit(1)
