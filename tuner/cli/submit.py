"""`tune submit`, and what it shares with `tune resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.output import note
from tuner.cli.space import DEFAULT_PARAMS, ParamsOption, SetOption
from tuner.errors import UserError

if TYPE_CHECKING:
    from tuner.control.starting import Submitted

Cluster = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A profile from `tune clusters`.", autocompletion=completion.clusters),
]
Data = Annotated[str | None, typer.Option(metavar="PATH", help="The dataset.")]
Image = Annotated[
    str | None, typer.Option(metavar="PATH", help="A container image, a virtual environment, or `none`.")
]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="The Slurm account to charge.")]
Gpus = Annotated[int | None, typer.Option(metavar="N", min=0, help="GPUs per node for each trial.")]
Nodes = Annotated[int | None, typer.Option(metavar="N", min=1, help="Nodes for each trial.")]
Time = Annotated[str | None, typer.Option(metavar="LIMIT", help="Of each job, as 12:00:00 or 12h.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Per node, as 64G.")]
Parallel = Annotated[int | None, typer.Option(metavar="N", min=1, help="The most workers at once.")]
NewCode = Annotated[bool, typer.Option("--new-code", help="Freeze the code again, as it is now.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress until the sweep ends, then the best.")]


def register(app: typer.Typer) -> None:
    app.command()(submit)


def submit(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A model, or an entry's whole name.", autocompletion=completion.entries
        ),
    ],
    sub_conf: Annotated[
        str | None, typer.Argument(metavar="[SUB_CONF]", help="The rest of the entry's name.")
    ] = None,
    out_word: Annotated[
        str | None, typer.Argument(metavar="[OUT]", help="The run folder. Default: the entry's name.")
    ] = None,
    params: ParamsOption = DEFAULT_PARAMS,
    overrides: SetOption = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="OUT", help="The run folder: a path, or a name under runs/."),
    ] = None,
    cluster: Cluster = None,
    data: Data = None,
    image: Image = None,
    account: Account = None,
    gpus: Gpus = None,
    nodes: Nodes = None,
    time: Time = None,
    memory: Memory = None,
    parallel: Parallel = None,
    new_code: NewCode = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job script and do nothing.")] = False,
    wait: Wait = False,
) -> None:
    """Check an entry, freeze it and queue its workers. Repeating it adds only what is missing."""
    from tuner.control import submit as submitting

    if out and out_word and out != out_word:
        raise UserError(f"The run folder is given twice, as {out_word} and as --out {out}; keep one")
    resources = {"gpus": gpus, "nodes": nodes, "time": time, "memory": memory, "parallel": parallel}
    flags = [f"resources.{key}={value}" for key, value in resources.items() if value is not None]
    options = submitting.SubmitOptions(
        model=model,
        sub_conf=sub_conf,
        out=out_word if out is None else out,
        params=params,
        overrides=[*(overrides or ()), *flags],
        cluster=cluster,
        data=data,
        image=image,
        account=account,
        new_code=new_code,
    )
    if dry_run:
        plan = submitting.plan(options)
        for text in plan.notes:
            note(text)
        print(plan.script, end="")
        return
    submitted = submitting.submit(options)
    announce(submitted, hints=not wait)
    if wait:
        see_through(submitted.folder, submitted.sweep.name)


def announce(submitted: "Submitted", *, hints: bool) -> None:
    from tuner.cli.tables import paragraph, print_lines
    from tuner.report.load.opening import as_typed, short_path

    for text in submitted.notes:
        note(text)
    lines = [f"{submitted.sweep.name}: {_what(submitted)}, in {short_path(submitted.folder)}"]
    lines += [_who(submitted), *_cost(submitted)]
    print_lines(wrapped for line in lines for wrapped in paragraph(line, hang=2))
    if hints:
        out = as_typed(submitted.folder)
        commands = {
            "status": "progress",
            "logs": "what a trial prints",
            "best": "the ranking",
            "cancel": "stop",
        }
        shown = commands if submitted.waiting or submitted.running else {"best": commands["best"]}
        lead = ["You can log out now."] if shown is commands else []
        print_lines([*lead, "", *(f"  tune {name:<6} {out}   # {what}" for name, what in shown.items())])


def _what(submitted: "Submitted") -> str:
    from tuner.search.budget import most_trials
    from tuner.wording import count

    search = submitted.sweep.search
    if search.confirm and submitted.version.only_confirms:
        return f"confirming the best {search.confirm.top} on {search.confirm.seeds} fresh seeds"
    if search.method != "grid":
        trials = most_trials(submitted.sweep)
        return f"{search.method} search" + (f" of up to {count(trials, 'trial')}" if trials else "")
    if submitted.version.number == 1 and submitted.added:
        return f"a grid of {count(submitted.added, 'trial')}"
    added = f"{count(submitted.added, 'trial')} added, " if submitted.added else ""
    return f"{added}{count(submitted.waiting, 'trial')} to start"


def _who(submitted: "Submitted") -> str:
    from tuner.space.quantities import format_time
    from tuner.wording import count

    version = submitted.version
    if not submitted.job_id:
        is_over = not (submitted.waiting or submitted.running)
        return "Nothing is left to run." if is_over else "No new job is needed: its workers will see to it."
    nodes = version.request["nodes"]
    size = (count(version.gpus, "GPU") if version.gpus else "no GPU") + (
        f" on {nodes} nodes" if nodes > 1 else ""
    )
    workers = f"{count(submitted.workers, 'worker')} with {size}" + (
        " each" if submitted.workers > 1 and version.gpus else ""
    )
    if version.profile["backend"] == "workstation":
        return f"Started job {submitted.job_id} on this machine: {workers}"
    limit = format_time(version.request["time"])
    return f"Submitted job {submitted.job_id} to {version.profile['name']}: {workers}, {limit} at a time"


def _cost(submitted: "Submitted") -> list[str]:
    from tuner.search.budget import most_cost, most_trainings

    if not (submitted.waiting or submitted.running) or submitted.version.only_confirms:
        return []
    if (hours := most_cost(submitted.sweep)) is not None:
        return [f"It costs at most {hours:g} GPU-hours."]
    trainings = most_trainings(submitted.sweep)
    is_plain = submitted.sweep.search.method == "grid" and not submitted.sweep.search.confirm
    return [] if is_plain or trainings is None else [f"It costs at most {trainings} full trainings."]


def see_through(folder: Path, sweep: str | None = None) -> None:
    """Exits 1 unless the sweeps finished with a result, for scripts that go on from here."""
    from tuner.cli.progress import watch
    from tuner.cli.results import print_ranking

    try:
        snapshot = watch(folder, sweep)
    except KeyboardInterrupt:
        note("\nStopped watching. The sweep goes on; `tune cancel` stops it.")
        raise typer.Exit(130) from None
    print()
    print_ranking([folder])
    states = {record.state for name, record in snapshot.sweeps.items() if sweep in (None, name)}
    if states != {"finished"} or not any(trial.state == "completed" for trial in snapshot.trials):
        raise typer.Exit(1)
