"""Builds the training image, and looks inside any image."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tuner
from tuner.cluster.checks import check_image
from tuner.cluster.containers import probe
from tuner.cluster.containers.binds import check_binds
from tuner.cluster.containers.images import describe_image, python_in, runtime, wrap
from tuner.cluster.quoting import PLAIN, shell_word
from tuner.cluster.scripts import render
from tuner.common.errors import UserError
from tuner.programs.builtin.program import Builtin
from tuner.programs.program import Call
from tuner.store.profile import Profile

OLDEST_PYTHON = (3, 11)
# What downloads go by. A container is given no other variable of the host's.
_FOR_DOWNLOADS = re.compile(r"(?i)HF_.*|TORCH_HOME|(https?|no|all)_proxy")
MIRROR = "http://deb.debian.org/debian"


@dataclass(frozen=True)
class Inside:
    versions: dict[str, str]
    errors: dict[str, str]  # why a module could not be imported
    unreadable: str  # a part of the data
    absent: Sequence[str] = ()  # of the packages asked about
    answer: Any = None  # of the call
    call_error: str | None = None

    def summary(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.versions.items())


def default_base() -> str:
    """The base to build from: debootstrap, which needs no container registry, where it can run as root."""
    return "debootstrap" if os.geteuid() == 0 and shutil.which("debootstrap") else "docker"


def default_cuda(profile: Profile) -> int | None:
    """The CUDA build that the site's cards need. PyPI's is for CUDA 13, which lacks V100 and P100."""
    cards = " ".join([profile.gpu_type or "", *profile.gpu_types, profile.description])
    return 126 if re.search(r"\b[vp]100", cards, re.IGNORECASE) else None


def definition(
    base: str, *, mirror: str, wheels: Path | None, packages: Sequence[str], cuda: int | None = None
) -> str:
    if not PLAIN.fullmatch(mirror):
        raise UserError(f"--mirror: {mirror!r} is not an address such as {MIRROR}")
    if wheels and not any(wheels.glob("*.whl")):
        raise UserError(f"--wheels: {wheels} holds no .whl file; fill it with `pip wheel -w FOLDER ...`")
    wheels = wheels and wheels.resolve()
    return render("image.def.j2", base=base, mirror=mirror, wheels=wheels, packages=packages, cuda=cuda)


def build(destination: Path, text: str, profile: Profile, *, sandbox: bool) -> Inside:
    """Build an image. It takes its name only once it has passed its check."""
    program = runtime()
    if program is None:
        load = f"run `module load {' '.join(profile.modules)}`" if profile.modules else "install Apptainer"
        raise UserError(f"Neither apptainer nor singularity is on PATH; {load}, then try again")
    if os.path.lexists(destination):
        raise UserError(f"{destination} exists, and jobs may be using it; choose another name, or remove it")
    if not os.access(destination.parent, os.W_OK):
        raise UserError(f"{destination}: its folder is missing, or you cannot write there; choose another")
    check_binds([destination])
    options = ["--sandbox"] if sandbox else []
    if os.geteuid() != 0:
        options.append("--fakeroot")
    # A site's standing binds have no mount points in a base system, and would end the build.
    env = {name: value for name, value in os.environ.items() if not name.endswith(("_BIND", "_BINDPATH"))}
    beside = destination.absolute().parent
    with tempfile.TemporaryDirectory(prefix=".tmp-", dir=beside, ignore_cleanup_errors=True) as folder:
        unfinished, recipe = Path(folder, "image"), Path(folder, "image.def")
        recipe.write_text(text)
        if subprocess.run([program, "build", *options, unfinished, recipe], env=env).returncode:
            raise UserError(
                f"{destination}: the build failed, as told above. It needs the internet and 15 GB in "
                "$APPTAINER_TMPDIR; where it is not allowed, build elsewhere and copy the file here"
            )
        try:
            inside = look_inside(str(unfinished), Profile("build"), modules=Builtin.libraries)
            check_trainer(inside, "it")
        except UserError as error:
            kept = unfinished.rename(destination.with_stem(f"{destination.stem}-failed-{folder[-4:]}"))
            raise UserError(f"{destination} failed its check, and is kept as {kept}.\n{error}") from None
        unfinished.rename(destination)
        return inside


def look_inside(
    image: str | None,
    profile: Profile,
    *,
    modules: Iterable[str] = (),
    binds: Iterable[str | Path] = (),
    data: str | None = None,
    packages: Iterable[str] = (),
    call: Call | None = None,
    env: Mapping[str, str] | None = None,
    python: str | None = None,
) -> Inside:
    """Start the image as a trial would, and there import `modules`, read `data`, and make the `call`.

    `packages` are only looked for. `python` is the interpreter that a user's own command names.
    """
    asked = json.dumps(
        {"modules": [*modules], "packages": [*packages], "data": data, "call": call and call[:3]}
    )
    if call:
        binds = [*binds, *call.paths]
        env = {name: value for name, value in os.environ.items() if _FOR_DOWNLOADS.fullmatch(name)} | dict(
            env or {}
        )
    command = [python or python_in(image, profile), "-c", Path(probe.__file__).read_text(), asked]
    name = image or "this environment"
    where = "correct the entry's `command`" if python else "set `python` in the profile"
    fix = f"if its Python has another name, {where}, or else build an image with `tune image`"
    with tempfile.TemporaryDirectory() as folder:
        # Our package alone: the folder around it may hold the host's torch.
        package = Path(tuner.__file__).resolve().parent
        Path(folder, "tuner").symlink_to(package)
        argv, host = wrap(command, profile, image, env or {}, [*binds, package], folder, gpus=False)
        try:
            result = subprocess.run(
                argv, env=host, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"image: {command[0]} did not start in {name}: {error}; {fix}") from None
    for line in result.stdout.splitlines():
        if line.startswith(probe.MARK):
            return Inside(**json.loads(line.removeprefix(probe.MARK)))
    said = " ".join(result.stderr.strip().splitlines()[-3:]) or f"exit status {result.returncode}"
    raise UserError(f"image: {command[0]} did not start in {name}: {said}; {fix}")


def fetch(call: Call, image: str | None, profile: Profile, env: Mapping[str, str]) -> None:
    """Download weights in the image, whose libraries trials will have; or here, if only jobs can start it."""
    kind = describe_image(image, profile)
    if kind == "apptainer" and runtime() is None:
        load_modules(profile)
    for path in call.paths:
        path.mkdir(parents=True, exist_ok=True)
    inside = look_inside(None if kind == "srun" else image, profile, call=call, env=env)
    if inside.call_error and (call.paths or kind != "srun"):  # a name alone can wait for the job
        raise UserError(f"{inside.call_error.removeprefix('Image error: ')}. Nothing was submitted.")


def check_for_trainer(file: Path, profile: Profile) -> Inside:
    if check_image(profile, str(file), Builtin.libraries) == "srun":
        raise UserError(f"{file}: only a job can start this; run `tune doctor ENTRY --job`")
    return check_trainer(look_inside(str(file), profile, modules=Builtin.libraries), str(file))


def check_trainer(inside: Inside, name: str) -> Inside:
    """Refuse an image in which the built-in trainer could not run."""
    fix = "build one with `tune image`"
    for module, error in inside.errors.items():
        raise UserError(f"image: {name} cannot import {module}: {error}; install it there, or {fix}")
    for module, oldest in {"Python": OLDEST_PYTHON, **Builtin.libraries}.items():
        version = inside.versions[module]
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            needed = ".".join(map(str, oldest))
            raise UserError(f"image: {name} has {module} {version}, and the trainer needs {needed}; {fix}")
    return inside


def load_modules(profile: Profile) -> None:
    """Take on the environment that the profile's jobs start with, so that its Apptainer is on PATH."""
    lines = ["module load " + " ".join(map(shell_word, profile.modules))] if profile.modules else []
    if not (lines := lines + profile.setup):
        return
    script = "{\n" + "\n".join(lines) + "\n} >&2 && env -0"
    try:
        result = subprocess.run(["bash", "-c", script], input=b"", capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        raise UserError(f"`{'; '.join(lines)}` did not end in two minutes; try it by hand") from None
    if result.returncode:
        said = " ".join(result.stderr.decode(errors="replace").split())[-300:]
        raise UserError(
            f"`{'; '.join(lines)}` failed: {said}; correct `modules` or `setup` in the profile "
            f"{profile.name} (`module spider apptainer` shows the names)"
        )
    for entry in result.stdout.split(b"\0"):
        name, _, value = entry.partition(b"=")
        if name:
            os.environb[name] = value
