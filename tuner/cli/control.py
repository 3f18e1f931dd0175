"""`tune logs`, `cancel`, `resume`, `confirm` and `clean`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli import completion
from tuner.cli.output import note
from tuner.cli.selection import Where
from tuner.cli.submit import (
    Account,
    Cluster,
    Data,
    Gpus,
    Image,
    Memory,
    NewCode,
    Nodes,
    Parallel,
    Time,
    Wait,
    announce,
    see_through,
)
from tuner.errors import UserError

if TYPE_CHECKING:
    from tuner.control.resume import Changes

Out = Annotated[
    str,
    typer.Argument(
        metavar="OUT",
        help="A run folder: a path, or a name under runs/.",
        autocompletion=completion.run_folders,
    ),
]
Entry = Annotated[str | None, typer.Option(metavar="NAME", help="Only this sweep, where OUT holds several.")]
GpuHours = Annotated[
    float | None, typer.Option(metavar="HOURS", min=0, help="A new budget for the whole sweep.")
]


def register(app: typer.Typer) -> None:
    for command in (logs, cancel, resume, confirm, clean):
        app.command()(command)


def logs(
    out: Annotated[
        str | None,
        typer.Argument(
            metavar="[OUT]", help="A run folder. Default: the newest.", autocompletion=completion.run_folders
        ),
    ] = None,
    trial: Annotated[
        str | None,
        typer.Argument(
            metavar="[TRIAL]", help="A rank, part of a config string, or a job id. Default: a running one."
        ),
    ] = None,
    where: Where = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the trial ends.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, help="From the end of each file.")] = 40,
    workers: Annotated[bool, typer.Option("--workers", help="The workers' own logs instead.")] = False,
) -> None:
    """Show what a trial printed."""
    from tuner.control import logs as reading
    from tuner.report.load.opening import nothing_yet, short_path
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


def cancel(
    out: Out,
    entry: Entry = None,
    now: Annotated[bool, typer.Option("--now", help="Do not wait for running trials to save.")] = False,
) -> None:
    """Stop a sweep. Running trials save first, and `tune resume` continues."""
    from tuner.control.cancel import cancel as cancel_sweeps
    from tuner.control.selection import sweeps_in
    from tuner.report.load.opening import as_typed
    from tuner.store.paths import resolve_out
    from tuner.wording import count

    folder = resolve_out(out)
    result = cancel_sweeps(
        sweeps_in(folder, entry), now=now, on_wait=lambda: note("Letting running trials save...")
    )
    if not result.sweeps:
        print("It has finished already; there is nothing to cancel.")
        return
    if not result.slurm_answered:
        note("Slurm did not answer. Jobs that are still queued will exit as soon as they start.")
    stopped = f" {count(result.saved, 'running trial')} stopped." if result.saved else ""
    killed = f" {count(result.killed, 'trial')} had no time to save." if result.killed else ""
    print(f"Cancelled.{stopped}{killed}\n\n  tune resume {as_typed(folder)}   # continue")


def resume(
    out: Out,
    entry: Entry = None,
    failed: Annotated[bool, typer.Option("--failed", help="Try failed trials again.")] = False,
    new_code: NewCode = False,
    cluster: Cluster = None,
    data: Data = None,
    image: Image = None,
    account: Account = None,
    gpus: Gpus = None,
    nodes: Nodes = None,
    time: Time = None,
    memory: Memory = None,
    parallel: Parallel = None,
    gpu_hours: GpuHours = None,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Restart trials left running on another machine or cluster.")
    ] = False,
    wait: Wait = False,
) -> None:
    """Continue after a cancel or a halt, with the frozen entry. What you change is recorded."""
    from tuner.control.resume import Changes
    from tuner.space.quantities import parse_memory, parse_time

    resources = _given(gpus=gpus, nodes=nodes, parallel=parallel)
    for key, text, parse in (("time", time, parse_time), ("memory", memory, parse_memory)):
        try:
            resources |= {} if text is None else {key: parse(text)}
        except UserError as error:
            raise UserError(f"--{key}: {error}") from None
    search = _given(gpu_hours=gpu_hours)
    _go_on(
        out,
        entry,
        Changes(resources, search, cluster, data, image, account, new_code, failed, take_over),
        wait,
    )


def confirm(
    out: Out,
    entry: Entry = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the best to repeat.")] = 3,
    seeds: Annotated[int, typer.Option(metavar="N", min=2, help="Fresh seeds for each.")] = 3,
    gpu_hours: GpuHours = None,
    wait: Wait = False,
) -> None:
    """Rerun the best on fresh seeds. `tune best` then says how sure it is."""
    from tuner.control.resume import Changes
    from tuner.space.sweep import Confirm

    _go_on(out, entry, Changes(search=_given(confirm=Confirm(top, seeds), gpu_hours=gpu_hours)), wait)


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _go_on(out: str, entry: str | None, changes: "Changes", wait: bool) -> None:
    from tuner.control.resume import resume as resume_sweep
    from tuner.control.selection import sweeps_in
    from tuner.store.paths import resolve_out

    folder = resolve_out(out)
    sweeps = sweeps_in(folder, entry)
    for sweep in sweeps:
        announce(resume_sweep(sweep, changes), hints=not wait and sweep is sweeps[-1])
    if wait:
        see_through(folder, entry)


def clean(
    out: Out,
    keep: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many of each group's best to spare.")
    ] = 1,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Also those of failed and cancelled trials, which then start afresh."),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete the checkpoints of all but the best. It lists them first; results and logs stay."""
    from tuner.cli.tables import print_table
    from tuner.cluster.storage.quotas import spell_bytes
    from tuner.control import clean as cleaning
    from tuner.store.paths import resolve_out
    from tuner.wording import count

    plan = cleaning.plan_cleaning(resolve_out(out), keep=keep, resumable_too=everything)
    if not plan.doomed:
        print("There are no checkpoints to delete.")
        return
    rows = [(trial.id, trial.state, spell_bytes(size)) for trial, size in plan.doomed]
    print_table(["trial", "state", "size"], rows, title="Checkpoints to delete")
    for trial in plan.kept:
        print(f"Kept: {trial.id}")
    total = f"{spell_bytes(sum(size for _, size in plan.doomed))} of {count(len(plan.doomed), 'trial')}"
    if not yes and not _agrees(f"Delete {total}?"):
        print("Nothing was deleted; --yes deletes without asking.")
        return
    cleaning.clean(plan)
    print(f"Deleted {total}.")


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print()
    return answer.strip().lower() in ("y", "yes")
