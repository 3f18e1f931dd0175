import signal
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from tuner.cli import completion, options
from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import labelled, note, paragraph, print_json, print_lines, printable
from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.cluster.backend import Finding

STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}
MARGIN = 21


def doctor(
    model: Annotated[str, argument("[ENTRY]", "The entry to check.", completion.entries)] = "",
    sub_conf: options.SubConf = None,
    job: Annotated[bool, flag("--job", "Go on to train a little, in a short real job.")] = False,
    seconds: Annotated[float, option("N", "How long --job trains, at least.", minimum=1)] = 30,
    params: options.Params = options.DEFAULT_PARAMS,
    overrides: options.Overrides = None,
    out: Annotated[str | None, option("OUT", "The run folder that you will use.")] = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    as_json: options.Json = False,
) -> None:
    """Check the site, image, data and output before you queue."""
    from tuner.control.doctor.examination import examine, setup_for
    from tuner.control.submission.submit import SubmitOptions
    from tuner.rehearsal.doctor import job_findings

    if job and not model:
        raise UserError("--job trains an entry's first point; name one, as in `tune doctor ENTRY --job`")
    changes = job_options.overrides(overrides)
    setup = setup_for(SubmitOptions(model, sub_conf, out, params, changes, **job_options.site()))
    if not as_json:
        print(f"Checking {setup.sweep.name + ' on ' if model else ''}{setup.profile.name}\n", flush=True)
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)  # so that the job is cancelled, as by Ctrl-C
    findings = []
    for finding in examine(
        setup, has_entry=bool(model), job=job_findings(setup, seconds, note) if job else None
    ):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json(map(asdict, findings))
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        raise UserError(f"\nFailed: {', '.join(failed)}. Each says how to mend it.")
    if not as_json:
        needed = "--job" if model else "--job and an entry"
        print("\nNothing failed." if job else f"\nNothing failed. Add {needed} to try real training steps.")


def _print(finding: "Finding") -> None:
    first, *rest = finding.detail.splitlines()
    label = f"{finding.status:<8} {finding.check}"
    lines = labelled(label, first, margin=MARGIN, style=STYLES[finding.status])
    for text in rest:  # a path on a line of its own is not wrapped, so that it can be copied
        lines += [" " * MARGIN + printable(text)] if text.startswith("/") else paragraph(text, indent=MARGIN)
    print_lines(lines)
