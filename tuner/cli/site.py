"""The commands about the site: `clusters`, `queue` and `aliases`, with `doctor` and `image` beside them."""

import shlex
from typing import Annotated, Any

import typer

from tuner.cli.doctor import doctor
from tuner.cli.image import image
from tuner.cli.output import JsonFlag, print_json
from tuner.errors import UserError

ALIASES = {
    "squeueMe": (
        "command -v nvidia-smi >/dev/null && nvidia-smi; "
        'squeue -u "${USER:-$(id -un)}" -o "%.18i %120j %20S %10L %.10M %.6D %.2t"'
    ),
    "sshareMe": "sshare -l -U",
    "tq": "tune queue",
    "tw": "tune status --watch",
    "tl": "tune logs",
    "tb": "tune best",
}


def register(app: typer.Typer) -> None:
    for command in (queue, clusters, doctor, image, aliases):
        app.command()(command)


def clusters(
    hostname: Annotated[
        str | None, typer.Option(metavar="NAME", help="Choose as on a machine of this name.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the cluster profiles, and which is chosen here and why."""
    from tuner.cluster.profiles.detection import all_profiles, detect

    chosen, why = detect(hostname)
    profiles = sorted(all_profiles(), key=lambda profile: profile.name)
    if as_json:
        print_json(
            {
                "name": profile.name,
                "detected": profile.name == chosen.name,
                "why": why if profile.name == chosen.name else None,
                "description": profile.description,
            }
            for profile in profiles
        )
        return
    from tuner.cli.tables import paragraph, print_lines, print_table
    from tuner.cluster.request import spell_counts
    from tuner.space.quantities import format_time

    print_table(
        ["", "name", "site", "GPUs per node", "longest job"],
        [
            [
                "*" if profile.name == chosen.name else "",
                profile.name,
                profile.description,
                f"{spell_counts(profile.gpus)} {profile.gpu_type or ''}"
                if profile.backend == "slurm"
                else None,
                profile.max_time and format_time(profile.max_time),
            ]
            for profile in profiles
        ],
    )
    print_lines(["", *paragraph(f"* {chosen.name} is chosen, because {why}.")])


def queue(as_json: JsonFlag = False) -> None:
    """Show your Slurm jobs with their whole names, and why they wait."""
    import shutil

    from tuner.cluster.slurm.queue import my_jobs

    has_slurm = shutil.which("squeue") is not None
    jobs = my_jobs() if has_slurm else []
    if as_json:
        print_json(jobs)
        return
    _print_gpus()
    for job in jobs:
        _print_job(job)
    if not jobs:
        print("You have no jobs in the queue." if has_slurm else "There is no Slurm here; try `tune status`.")


def _print_gpus() -> None:
    from tuner.cli.tables import print_table
    from tuner.cluster.devices import gpu_use

    if gpus := gpu_use():
        print_table(
            ["GPU here", "name", "busy %", "MB used", "MB in all"], [list(gpu.values()) for gpu in gpus]
        )
        print()


def _print_job(job: dict[str, Any]) -> None:
    """The name has a line of its own, so that it is never cut and can be copied."""
    from tuner.cli.tables import paint, paragraph, print_lines, printable
    from tuner.cluster.slurm.queue import spell_start

    state = paint(job["state"], {"pending": "yellow", "running": "green"}.get(job["state"], ""))
    if job["why"]:
        has_no_start = "never" in job["why"] or job["reason"].startswith("Dependency")
        parts = [job["why"]] if has_no_start else [job["why"], spell_start(job["start"])]
        details = paragraph(" ".join(f"{part[0].upper()}{part[1:]}." for part in parts), indent=2)
    else:
        state += f" on {job['node_list']}, {job['time_used']} used, {job['time_left']} left"
        details = []
    print_lines([f"{paint(job['id'], 'bold')}  {state}", f"  {printable(job['name'])}", *details])


def aliases(
    shell: Annotated[
        str, typer.Argument(metavar="[SHELL]", help="bash or zsh; the text suits both.")
    ] = "bash",
    as_json: JsonFlag = False,
) -> None:
    """Print shell aliases, squeueMe among them. Use: eval "$(tune aliases)"."""
    if shell not in ("bash", "zsh"):
        raise UserError(f"There are aliases for bash and zsh, not {shell}; --json gives them as data")
    if as_json:
        print_json({"name": name, "command": command} for name, command in ALIASES.items())
        return
    print("# To keep these: tune aliases >> ~/.bashrc (or ~/.zshrc)")
    for name, command in ALIASES.items():
        print(f"alias {name}={shlex.quote(command)}")
