import os
import shutil
from typing import Any

from tuner.cli import options
from tuner.cli.views.tables import print_table
from tuner.cli.views.text import paint, paragraph, print_json, print_lines, printable


def queue(as_json: options.Json = False) -> None:
    """Show your Slurm jobs with their whole names, and why they wait."""
    from tuner.cluster.devices import gpu_use
    from tuner.cluster.slurm.queue import my_jobs

    has_slurm = shutil.which("squeue") is not None
    jobs = [job for cluster in _clusters() for job in my_jobs(cluster)] if has_slurm else []
    if as_json:
        print_json(jobs)
        return
    if gpus := gpu_use():
        rows = [list(gpu.values()) for gpu in gpus]
        print_table(["GPU here", "name", "busy %", "MB used", "MB in all"], rows)
        print()
    for job in jobs:
        _print_job(job)
    if not jobs:
        print("You have no jobs in the queue." if has_slurm else "There is no Slurm here; try `tune status`.")


def _clusters() -> list[str]:
    """The cluster that Slurm's commands would ask, and those to which this project has sent sweeps."""
    from tuner.store.paths import run_folders
    from tuner.store.sweeps.folder import SweepFolder

    sweeps = (folder for out in run_folders() for folder in SweepFolder.all_in(out))
    used = [each.version().request.cluster for each in sweeps if not each.ending()]
    return list(dict.fromkeys([os.environ.get("SLURM_CLUSTERS", ""), *used]))


def _print_job(job: dict[str, Any]) -> None:
    """Print one job. Its name has a line of its own, so that it is never cut and can be copied."""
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
