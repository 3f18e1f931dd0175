from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.commands.resume import changes_from
from tuner.cli.commands.submit import wait_for_result
from tuner.cli.options import flag, option
from tuner.cli.views.text import paragraph, print_lines


def retrain(
    out: Annotated[str, options.folder_argument("OUT", "A folder of results.")],
    trial: options.TrialName = None,
    new: Annotated[str | None, option("NEW", "The fresh folder. Default: OUT-retrained.", "--out")] = None,
    where: options.Where = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    new_code: Annotated[bool, flag("--new-code", "Use the code as it is now, not as it was frozen.")] = False,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Show progress until it ends.")] = True,
) -> None:
    """Train the winner, or another trial, again in a fresh folder."""
    from tuner.cli.views.submission import announce
    from tuner.control.submission import retrain as retraining
    from tuner.report.load.folders import open_folders
    from tuner.report.standings.lookup import find_trial

    changes = changes_from(job_options, new_code=new_code)
    # Without a completed trial there is no winner, and the best so far is not what was asked for.
    result = find_trial(options.Selection(where=where).standings(open_folders([out])), trial or "1")
    submitted = retraining.retrain(result, new, changes)
    print_lines(paragraph(f"Retraining {result.record.run} {result.record.config}", hang=2))
    announce(submitted, hints=not wait)
    if wait:
        wait_for_result(submitted.folder)
