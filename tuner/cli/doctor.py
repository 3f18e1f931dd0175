"""`tune doctor`."""

import signal
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.output import JsonFlag, note, print_json
from tuner.cli.space import DEFAULT_PARAMS, ParamsOption, SetOption
from tuner.cli.submit import Account, Cluster, Data, Gpus, Image, Memory, Nodes, Parallel, Time
from tuner.errors import UserError

if TYPE_CHECKING:
    from tuner.control.doctor.findings import Finding

STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}
MARGIN = 21


def doctor(
    model: Annotated[
        str, typer.Argument(metavar="[ENTRY]", help="The entry to check.", autocompletion=completion.entries)
    ] = "",
    sub_conf: Annotated[
        str | None, typer.Argument(metavar="[SUB_CONF]", help="The rest of the entry's name.")
    ] = None,
    job: Annotated[bool, typer.Option("--job", help="Go on to train a little, in a short real job.")] = False,
    seconds: Annotated[float, typer.Option(metavar="N", min=1, help="How long --job trains.")] = 30,
    params: ParamsOption = DEFAULT_PARAMS,
    overrides: SetOption = None,
    out: Annotated[str | None, typer.Option(metavar="OUT", help="The run folder that you will use.")] = None,
    cluster: Cluster = None,
    data: Data = None,
    image: Image = None,
    account: Account = None,
    gpus: Gpus = None,
    nodes: Nodes = None,
    time: Time = None,
    memory: Memory = None,
    parallel: Parallel = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the site, image, data and output before you queue."""
    from dataclasses import asdict

    from tuner.control.doctor.examination import examine, setup_for
    from tuner.control.submit import SubmitOptions

    if job and not model:
        raise UserError("--job trains an entry's first point; name one, as in `tune doctor ENTRY --job`")
    resources = {"gpus": gpus, "nodes": nodes, "time": time, "memory": memory, "parallel": parallel}
    flags = [f"resources.{key}={value}" for key, value in resources.items() if value is not None]
    changes = [*(overrides or ()), *flags]
    setup = setup_for(SubmitOptions(model, sub_conf, out, params, changes, cluster, data, image, account))
    if not as_json:
        print(f"Checking {setup.sweep.name + ' on ' if model else ''}{setup.profile.name}\n", flush=True)
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)  # so that the job is cancelled, as by Ctrl-C
    findings = []
    for finding in examine(setup, job_seconds=seconds if job else None, say=note):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json(map(asdict, findings))
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        raise UserError(f"\nFailed: {', '.join(failed)}. Each says how to mend it.")
    if not as_json:
        more = "" if job else f" Add --job{'' if model else ' and an entry'} to try real training steps."
        print(f"\nNothing failed.{more}")


def _print(finding: "Finding") -> None:
    from tuner.cli.tables import labelled, paragraph, print_lines, printable

    first, *rest = finding.detail.splitlines()
    label = f"{finding.status:<8} {finding.check}"
    lines = labelled(label, first, margin=MARGIN, style=STYLES[finding.status])
    for text in rest:  # a path on a line of its own is not wrapped, so that it can be copied
        lines += [" " * MARGIN + printable(text)] if text.startswith("/") else paragraph(text, indent=MARGIN)
    print_lines(lines)
