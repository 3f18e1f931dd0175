"""What can be seen to be wrong from the login node, at once. Submitting runs these."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from tuner.cluster.containers.binds import check_binds, plan_binds
from tuner.cluster.containers.images import describe_image, runtime
from tuner.cluster.devices import visible_gpus
from tuner.cluster.request import Request, check_account, check_out_folder
from tuner.cluster.storage.quotas import group_problem, nearest_existing, spell_bytes
from tuner.errors import UserError
from tuner.space import grid
from tuner.space.sweep import Sweep
from tuner.store.profile import Profile

LITTLE_SPACE = 10**9
NO_SPACE = 10**6


def quick_checks(
    profile: Profile,
    request: Request,
    *,
    image: str | None,
    data: str | None,
    out: Path,
    binds: Iterable[str | Path],
    builtin: bool,
) -> list[str]:
    """Raise UserError for what would make every job fail. Return warnings."""
    check_scheduler(profile, request)
    check_account(profile, request)
    warnings = check_writable(profile, out)
    kind = check_image(profile, image, builtin=builtin)
    if data:
        check_data(data, builtin=builtin)
    binds = list(binds)
    if kind == "apptainer":
        check_binds([*binds, out, Path(str(image)), *([Path(data)] if data else [])])
        plan_binds(binds)
    if kind == "srun":
        check_mounts(Path(str(image)), [out, *([Path(data)] if data and Path(data).exists() else [])])
    if problem := group_problem(profile, out):
        warnings.append(problem)
    return warnings


def check_scheduler(profile: Profile, request: Request) -> None:
    if profile.backend == "slurm":
        if not shutil.which("sbatch"):
            raise UserError(
                f"There is no sbatch here, and the profile {profile.name} needs Slurm; log in to the "
                "cluster, or use --cluster workstation, or see the script with --dry-run"
            )
    elif request.gpus and not profile.fake_gpus and request.gpus > (present := len(visible_gpus())):
        cpu = "" if present else ", which trains on the CPU"
        raise UserError(
            f"resources.gpus: this machine has {present} GPUs, not {request.gpus}; "
            f"the nearest is --gpus {present}{cpu}"
        )


def check_writable(profile: Profile, out: Path) -> list[str]:
    check_out_folder(profile, out)
    existing = nearest_existing(out)
    if not existing.is_dir():
        raise UserError(f"{out}: {existing} is not a folder; choose another --out")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UserError(f"{out}: you cannot write in {existing}; choose another --out, or set TUNE_RUNS")
    free = shutil.disk_usage(existing).free
    if free < NO_SPACE:
        raise UserError(f"{out}: the disk is full; free some space, or choose another --out")
    if free < LITTLE_SPACE:
        return [f"{out}: only {spell_bytes(free)} are free; `tune doctor ENTRY` says what the sweep needs"]
    return []


def check_image(profile: Profile, image: str | None, *, builtin: bool) -> str:
    """The image's kind, as `describe_image` gives it."""
    from importlib.util import find_spec

    kind = describe_image(image, profile)
    if kind == "none" and builtin and not (profile.modules or profile.setup or find_spec("torch")):
        raise UserError(
            "The trainer needs torch, which is not installed here, and no image was given; "
            "pass --image FILE (`tune image` builds one), or install tune with its extra `train`"
        )
    if kind == "apptainer":
        if not (runtime() or profile.modules or profile.setup):
            raise UserError(
                f"image: neither apptainer nor singularity is on PATH, so {image} cannot start; load its "
                "module, or name a virtual environment as --image"
            )
        if not os.access(str(image), os.R_OK):
            raise UserError(f"image: you cannot read {image}; ask its owner for read permission")
        if Path(str(image)).is_file() and not _looks_like_image(Path(str(image))):
            raise UserError(
                f"image: {image} is not a container image, or its copy is incomplete; "
                "copy it again, or build one with `tune image`"
            )
    return kind


def _looks_like_image(path: Path) -> bool:
    """SIF, or the squashfs and ext3 files of Singularity 2, which may start with a line of shell."""
    with path.open("rb") as file:
        head = file.read(2048)
    if head[32:41] == b"SIF_MAGIC":
        start, length = (int.from_bytes(head[at : at + 8], "little") for at in (112, 120))
        return path.stat().st_size >= start + length
    return b"hsqs" in head[:128] or b"\x53\xef" in head[1080:]


def check_script(sweep: Sweep, project: Path) -> str | None:
    """The project's script that a command such as `python -u train.py` starts. None where that is unclear."""
    program, *arguments = sweep.command or [""]
    script = next((word for word in arguments if word not in ("-u", "-O", "-B")), "")
    is_interpreter = re.fullmatch(r"python[\d.]*|torchrun|bash|sh", Path(program).name)
    if not (is_interpreter and re.fullmatch(r"[\w.][\w./ -]*\.(py|sh)", script)):
        return None
    if not os.path.lexists(project / script):
        raise UserError(
            f"{sweep.name}: its command starts {script}, which is not in {project}; "
            "correct `command`, or submit from the folder that holds it"
        )
    return script


def check_data_given(sweep: Sweep, data: str | None) -> None:
    if sweep.command:
        has_own_key = "data" in {*sweep.fixed, *sweep.choices, *grid.varying(sweep)}
        is_needed = any("{data}" in argument for argument in sweep.command) and not has_own_key
    else:
        is_needed = not sweep.fixed.get("fake")
    if is_needed and not data:
        raise UserError(
            f"{sweep.name}: no data was given; pass --data PATH, or save it with `tune init --data PATH`"
        )


def check_data(data: str, *, builtin: bool) -> str:
    """The kind of data."""
    if builtin:
        from tuner.train.data.formats.layout import recognise

        return recognise(data)
    if not os.access(data, os.R_OK):
        raise UserError(f"data: {data} does not exist, or you cannot read it; correct --data")
    return "folder" if Path(data).is_dir() else "file"


def check_mounts(environment_file: Path, paths: Iterable[Path]) -> None:
    """Where srun starts the container, only its environment file says what is mounted."""
    import tomllib

    try:
        settings = tomllib.loads(environment_file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"image: {environment_file} is not a readable TOML file: {error}") from None
    if "base_environment" in settings:
        return  # its mounts may come from elsewhere
    mounts = [os.path.expandvars(mount).split(":") for mount in settings.get("mounts", [])]
    targets = [mount[:2][-1] for mount in mounts]
    for path in map(Path.resolve, paths):
        if not any(path.is_relative_to(target) for target in targets):
            top = Path(*path.parts[:2])
            raise UserError(f'{environment_file}: {path} is not mounted; add "{top}:{top}" to its mounts')
