"""What can be seen to be wrong from the login node, at once. Submitting runs these."""

import os
import shutil
import tomllib
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path

from tuner.cluster.backend import backend_of
from tuner.cluster.containers.binds import check_binds, plan_binds
from tuner.cluster.containers.images import describe_image, runtime
from tuner.cluster.storage.quotas import group_problem, nearest_existing
from tuner.common.errors import UserError
from tuner.common.wording import spell_bytes
from tuner.programs.kinds import program_of
from tuner.space.sweep import Sweep
from tuner.store.profile import Profile
from tuner.store.sweeps.folder import Version
from tuner.store.sweeps.speeds import speeds_of

LITTLE_SPACE = 10**9
NO_SPACE = 10**6


def quick_checks(version: Version, out: Path) -> list[str]:
    """Raise UserError for what would make every job fail. Return warnings."""
    profile, image, binds = version.profile, version.image, version.sweep.binds
    backend_of(profile).check(profile, version.request)
    warnings = check_writable(profile, out) + backend_of(profile).warnings()
    if version.sweep.resources.memory and not version.request.memory and backend_of(profile).has_queue:
        warnings.append(
            f"resources.memory is not used: the profile {profile.name} leaves memory to the site."
        )
    if version.request.other_gpus and (speeds := speeds_of(version.sweep)):
        warnings.append(
            f"Only {version.request.gpu_type} GPUs are used, since the search compares {speeds[0]}, "
            "which may depend on the GPU."
        )
    kind = check_image(profile, image, version.program.libraries)
    data = [Path(version.data)] if version.data else []
    if version.data:
        version.program.check_data(version.data)
    if kind == "apptainer":
        check_binds([*binds, out, Path(str(image)), *data])
        plan_binds(binds)
    if kind == "srun":
        check_mounts(Path(str(image)), [out, *filter(Path.exists, data)])
    if problem := group_problem(profile, out):
        warnings.append(problem)
    return warnings


def check_out_folder(profile: Profile, out: Path) -> None:
    """Refuse a place where this site's jobs could not write. Touches nothing."""
    backend_of(profile).check_out_folder(out)
    real = out.resolve()  # ~/scratch is a link that leads out of /home
    for root in profile.no_output_under:
        if real.is_relative_to(Path(os.path.expandvars(root)).resolve()):
            raise UserError(
                f"{out}: jobs on {profile.name} cannot work under {root}; "
                "put runs on scratch with `export TUNE_RUNS=$SCRATCH/runs`"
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


def check_image(profile: Profile, image: str | None, libraries: Collection[str] = ()) -> str:
    """The image's kind, as `describe_image` gives it."""
    kind = describe_image(image, profile)
    has_setup = profile.modules or profile.setup  # which may bring what is missing here
    if kind == "none" and "torch" in libraries and not (has_setup or find_spec("torch")):
        raise UserError(
            "The trainer needs torch, which is not installed here, and no image was given; "
            "pass --image FILE (`tune image` builds one), or install tune with its extra `train`"
        )
    if kind == "apptainer":
        if not (runtime() or has_setup):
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
    """Whether the file is SIF, or squashfs or ext3 as in Singularity 2, perhaps after a shell line."""
    with path.open("rb") as file:
        head = file.read(2048)
    if head[32:41] == b"SIF_MAGIC":
        start, length = (int.from_bytes(head[at : at + 8], "little") for at in (112, 120))
        return path.stat().st_size >= start + length
    return b"hsqs" in head[:128] or b"\x53\xef" in head[1080:]


def check_data_given(sweep: Sweep, data: str | None) -> None:
    if program_of(sweep).needs_data and not data:
        raise UserError(
            f"{sweep.name}: no data was given; pass --data PATH, or save it with `tune init --data PATH`"
        )


def check_mounts(environment_file: Path, paths: Iterable[Path]) -> None:
    """Refuse an environment file that does not mount these paths, where srun starts the container."""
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
