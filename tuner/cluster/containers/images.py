"""Runs a command in the user's image or environment. Every rank imports this, so it stays light."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tuner.cluster.containers.binds import check_binds, plan_binds
from tuner.common.errors import UserError
from tuner.store.profile import Profile

COMPILE_CACHES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "cuda",
    "PYTORCH_KERNEL_CACHE_PATH": "kernels",
}
HOST_PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONSTARTUP")
PREFIXES = ("APPTAINERENV_", "SINGULARITYENV_")
INERT = re.compile(r"[\w@%+=:,./ -]+")
# Apptainer evaluates the values of variables as shell (before 1.1, always), but never arguments.
SET_THEN_RUN = 'while [ "$1" != -- ]; do export "$1"; shift; done; shift; exec "$@"'
ADD_TO_PATH_THEN_RUN = (
    'export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$1"; shift; exec "$@"'  # the image has its own
)


def describe_image(image: str | None, profile: Profile) -> str:
    """How the image is entered: none, venv, apptainer or srun."""
    if not image or image == "none":
        return "none"
    if "://" in image:
        raise UserError(
            f"image: jobs cannot download {image}; fetch it once with "
            f"`apptainer pull train.sif {image}` and pass --image train.sif"
        )
    path = Path(image)
    if not os.path.exists(path):  # noqa: PTH110 - also false where it cannot be seen
        raise UserError(f"image: {image} does not exist; correct the path, or build one with `tune image`")
    if (path / "bin" / "python").exists() and not (path / ".singularity.d").is_dir():
        return "venv"
    if path.is_dir() and not (path / ".singularity.d").is_dir():
        raise UserError(
            f"image: the folder {image} is neither a sandbox nor an environment with bin/python; "
            "name a .sif file, or the environment's top folder"
        )
    if (profile.container == "srun") != (path.suffix == ".toml"):
        wanted = "an environment file (.toml)" if profile.container == "srun" else "a .sif or .simg file"
        raise UserError(f"image: {profile.name} cannot run {image}; name {wanted} or a virtual environment")
    return profile.container


def python_in(image: str | None, profile: Profile) -> str:
    """The interpreter that runs the built-in trainer."""
    kind = describe_image(image, profile)
    if kind == "venv":
        return str(Path(str(image), "bin", "python").absolute())
    return sys.executable if kind == "none" else profile.python


def runtime() -> str | None:
    return shutil.which("apptainer") or shutil.which("singularity")


def node_local_folder(profile: Profile) -> Path:
    """Where this node keeps its own files. Ask on the compute node."""
    for text in (profile.node_local, "$SLURM_TMPDIR", "$TMPDIR"):
        folder = os.path.expandvars(text)
        if folder and os.access(folder, os.W_OK | os.X_OK):
            return Path(folder)
    return Path("/tmp")


def srun_options(profile: Profile, image: str | None) -> list[str]:
    """What srun needs where it starts the container itself. Mounts are the environment file's affair."""
    if describe_image(image, profile) != "srun":
        return []
    return [f"--environment={Path(str(image)).absolute()}"]


def wrap(
    command: Sequence[str],
    profile: Profile,
    image: str | None,
    env: Mapping[str, str],
    binds: Iterable[str | Path],
    workdir: Path | str,
    gpus: bool,
    python_path: str | None = None,
) -> tuple[list[str], dict[str, str]]:
    """The arguments and the host's environment with which to start `command` from `workdir`.

    A container gets `env`, this rank's CUDA_VISIBLE_DEVICES, and nothing else of the host's variables.
    With TUNE_CACHE_DIR in `env`, compilers keep their caches there. `python_path` is a folder that Python
    looks in after the program's own.
    """
    # A rank that srun started is inside already, where the environment file may not be mounted.
    is_inside = profile.container == "srun" and str(image).endswith(".toml")
    kind = "srun" if is_inside else describe_image(image, profile)
    cache = env.get("TUNE_CACHE_DIR")
    caches = {name: f"{cache}/{folder}" for name, folder in COMPILE_CACHES.items()} if cache else {}
    env = caches | dict(env)
    if kind == "none":
        return list(command), _with_python_path(dict(os.environ) | env, python_path)
    env = {"PYTHONNOUSERSITE": "1"} | env
    host = {name: value for name, value in os.environ.items() if name not in HOST_PYTHON}
    if kind == "srun":
        return list(command), _with_python_path(dict(os.environ) | env, python_path)
    location = Path(str(image)).absolute()
    if kind == "venv":
        path = os.pathsep.join([str(location / "bin"), (host | env).get("PATH", os.defpath)])
        activated = host | env | {"VIRTUAL_ENV": str(location), "PATH": path}
        return list(command), _with_python_path(activated, python_path)

    program = runtime()
    if program is None:
        raise UserError(
            f"image: neither apptainer nor singularity is on PATH, so {image} cannot start; "
            f"add its module to `modules` in the profile {profile.name}"
        )
    if "CUDA_VISIBLE_DEVICES" in host:
        env.setdefault("CUDA_VISIBLE_DEVICES", host["CUDA_VISIBLE_DEVICES"])
    required = [*binds, Path(workdir)]
    check_binds([*required, location])
    argv = [program, "exec", "--cleanenv", *(["--nv"] if gpus and not profile.fake_gpus else [])]
    for bind in plan_binds(required, optional=[*profile.binds, *([Path(cache)] if cache else [])]):
        argv += bind.options()
    argv += ["--pwd", os.path.realpath(workdir), str(location)]
    # Plain values, as keys and tokens are, go through the environment, where `ps` does not show them.
    plain = {name: value for name, value in env.items() if INERT.fullmatch(value) and name != "HOME"}
    if others := [f"{name}={value}" for name, value in env.items() if name not in plain]:
        argv += ["/bin/sh", "-c", SET_THEN_RUN, "sh", *others, "--"]
    if python_path:
        argv += ["/bin/sh", "-c", ADD_TO_PATH_THEN_RUN, "sh", python_path]
    return [*argv, *command], _runtime_environment(program, host, plain)


def _with_python_path(env: dict[str, str], folder: str | None) -> dict[str, str]:
    return (
        env | {"PYTHONPATH": os.pathsep.join(filter(None, [env.get("PYTHONPATH"), folder]))}
        if folder
        else env
    )


def _runtime_environment(program: str, host: dict[str, str], passed: dict[str, str]) -> dict[str, str]:
    # `singularity` may be a link to Apptainer, which warns of each variable that has only the old prefix.
    prefixes = PREFIXES[:1] if Path(program).name == "apptainer" else PREFIXES
    environment = {name: value for name, value in host.items() if not name.startswith(PREFIXES)}
    for prefix in prefixes:
        environment |= {prefix + name: value for name, value in passed.items()}
        if os.geteuid() == 0:
            # Training needs no privileges, and a root with reduced capabilities cannot keep them.
            environment.setdefault(prefix.replace("ENV_", "_NO_PRIVS"), "1")
    return environment
