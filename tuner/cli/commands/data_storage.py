"""`tune data copy` and `tune data disks`."""

import grp
import os
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.views.meter import meter
from tuner.cli.views.tables import print_table
from tuner.cli.views.text import note, print_json, printable
from tuner.common.errors import UserError
from tuner.common.wording import count, spell_bytes


def copy(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A file, or a folder whose contents to copy.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="The copy.")],
    jobs: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Streams at once.")] = 4,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="The group of new files. Default: the project's.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Copy even though it seems not to fit.")] = False,
    cluster: Annotated[str | None, options.cluster_option("The profile that knows the quotas.")] = None,
) -> None:
    """Copy in parallel and compare every byte. Repeat it to continue. No file is ever replaced."""
    from tuner.cluster.profiles.detection import choose_profile
    from tuner.cluster.storage.copying import Copy, plan_copy
    from tuner.cluster.storage.quotas import project_group, room_problem

    origin, target = _local_path(source), _local_path(destination)
    if destination.endswith("/") and origin.is_file():
        target /= origin.name
    profile = choose_profile(cluster)
    try:
        plan = plan_copy(origin, target)
        files, size = plan.still_needed()
        if files and (problem := room_problem(profile, plan.staging, files=files, size=size)):
            problem = problem.replace(str(plan.staging), destination)
            if not force:
                raise UserError(
                    f"Warning: {problem}.\nNothing was copied. Make room, or copy archives or the few files "
                    "that `tune data pack` makes, or pass --force."
                )
            note(f"Warning: {problem}.")
        group_id = _group_id(group) if group else project_group(profile, plan.staging)
        with meter("Copying", sum(plan.files.values()), "bytes") as advance:
            work = Copy(plan, group=group_id, advance=advance)
            work.run(jobs)
    except OSError as error:
        where = error.filename or destination
        raise UserError(f"{where}: {error.strerror}; mend that, and repeat the command to continue") from None
    except KeyboardInterrupt:
        note("Stopped. Repeat the command to continue.")
        raise typer.Exit(130) from None
    for name in plan.left_out:
        note(f"Left out {printable(name)}, which is neither a file, a folder nor a link.")
    copied_size = spell_bytes(sum(plan.files.get(name, 0) for name in work.copied))
    same = f"; {count(len(work.already_there), 'identical file')} already there" if work.already_there else ""
    print(f"Copied and verified {count(len(work.copied), 'file')} ({copied_size}){same}.")
    if work.in_the_way:
        paths = [printable(str(plan.destination(name))) for name in sorted(work.in_the_way)[:10]]
        what = f"Left {count(len(work.in_the_way), 'file')} alone that differed from the source:"
        fix = "Remove those that should be copied, and repeat the command."
        raise UserError("\n  ".join([what, *paths]) + f"\n{fix}")


def _local_path(text: str) -> Path:
    if not text:
        raise UserError("A path is empty; was a variable such as $SCRATCH not set?")
    if re.match(r"[\w.@-]+:", text) and not os.path.lexists(text.split("/")[0]):
        raise UserError(
            f"{text} seems to be on another machine, and this command copies within one; use Globus or "
            f"`rsync -rltP` between machines, or write {shlex.quote('./' + text)} for a path here"
        )
    return Path(text).expanduser()


def _group_id(name: str) -> int:
    try:
        return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise UserError(f"--group: there is no group {name}; `id -Gn` lists yours") from None


def disks(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Folders that you can write in.")],
    size: Annotated[int, typer.Option(min=1, metavar="MB", help="The size of the test file.")] = 256,
    as_json: options.Json = False,
) -> None:
    """Time each place's disk, and copying between them."""
    from tuner.cluster.storage.disks import measure

    try:
        rows = measure([path.expanduser() for path in paths], size)
    except OSError as error:
        where = error.filename or "The test file"
        raise UserError(f"{where}: {error.strerror}; try a lower --size") from None
    if as_json:
        print_json(rows)
        return
    keys = ("write_mb_per_second", "read_mb_per_second", "small_files_per_second")
    speeds, copies = [], []
    for number, row in enumerate(rows, 1):
        speeds.append([f"#{number}", row["path"], row["file_system"], *(f"{row[key]:,.0f}" for key in keys)])
        copies.append([f"from #{number}", *(f"{speed:,.0f}" for speed in row["copy_mb_per_second"].values())])
    print_table(["", "place", "type", "write MB/s", "read MB/s", "small files/s"], speeds)
    print()
    print_table(["copy MB/s", *(f"to {label}" for label, *_ in speeds)], copies)
    if any(row["file_system"] == "tmpfs" for row in rows):
        note("tmpfs is memory, not a disk: what a job puts there counts against its memory.")
