"""The checks of what a trial needs around it: the image, its binds, the data and the output folder."""

import shutil
import tempfile
from pathlib import Path

from tuner.cluster.backend import Answer, Status, backend_of
from tuner.cluster.checks import check_data_given, check_image, check_mounts, check_writable
from tuner.cluster.containers.binds import check_binds, data_binds, parse_bind, plan_binds
from tuner.cluster.containers.images import describe_image
from tuner.cluster.storage import quotas
from tuner.cluster.storage.disks import file_system
from tuner.common.errors import UserError
from tuner.common.wording import spell_bytes
from tuner.control import image as images
from tuner.control.doctor.imports import needed_packages
from tuner.control.submission.submit import Setup, is_run_here
from tuner.search.history import New
from tuner.search.policy import Policy
from tuner.space import grid
from tuner.space.sweep import Params, Sweep

COUNTING_SECONDS = 120
FILES_PER_TRIAL = 40  # its folders, logs and records, over two attempts
BYTES_PER_PARAMETER = 16  # last.pt with the optimizer's state and an average, and best.pt
BYTES_PER_TRIAL = 10**6
FROZEN_CODE = 1000, 10**7  # files, bytes
NODES_OWN = ("/tmp", "/var/tmp", "/dev/shm", "/localscratch")
ONLY_IN_A_JOB: Answer = "skipped", "only a job can start this image; add --job"


def modules_load(setup: Setup) -> Answer:
    if not (setup.profile.modules or setup.profile.setup):
        return "skipped", "the profile loads none"
    images.load_modules(setup.profile)
    return "ok", " ".join(setup.profile.modules) or "the profile's setup lines run"


def first_point(sweep: Sweep) -> Params:
    if sweep.search.is_exhaustive:
        return next(grid.points(sweep))
    step = Policy(sweep, 1).next_step([])
    if not isinstance(step, New):
        raise UserError(f"{sweep.name}: its search would start no trial; raise its budget")
    return step.params


def image_starts(setup: Setup, *, has_entry: bool) -> tuple[Answer, int | None]:
    """Whether the image starts, and the size of the entry's first model where the image can tell."""
    program, env = setup.program, setup.profile.env | setup.sweep.env
    if check_image(setup.profile, setup.image, program.libraries) == "srun":
        return ONLY_IN_A_JOB, None
    if program.executable:
        return _own_python_starts(setup, program.executable, env), None
    name = setup.image or "tune's own environment"
    point, trainer = first_point(setup.sweep) if has_entry else {}, program.trainer
    call = trainer.trying_model(point, setup.project, setup.data) if has_entry and trainer else None
    inside = images.look_inside(setup.image, setup.profile, modules=program.libraries, call=call, env=env)
    images.check_trainer(inside, name)
    if inside.call_error:
        problem = inside.call_error.removeprefix("Image error: ")
        raise UserError(f"{name} cannot build {point['model']} as the entry has it: {problem}")
    on_gpus = (
        backend_of(setup.profile).has_queue and setup.sweep.resources.gpus != 0 and max(setup.profile.gpus)
    )
    if on_gpus and not setup.profile.fake_gpus and inside.versions["torch"].endswith("+cpu"):
        raise UserError(f"the torch of {name} was built without CUDA; build an image with `tune image`")
    return ("ok", f"{name}: {inside.summary()}"), inside.answer


def _own_python_starts(setup: Setup, executable: str, env: dict[str, str]) -> Answer:
    name = setup.image or "this environment"
    if not Path(executable).name.startswith(("python", "torchrun")):
        return "skipped", f"{executable} is not Python; add --job to try it"
    # A path may lie in the project, which only a real trial has around it.
    python = executable if executable.startswith("python") and "/" not in executable else None
    inside = images.look_inside(setup.image, setup.profile, modules=["torch"], env=env, python=python)
    if inside.errors:
        return "warning", f"{name} has no working torch; if your program needs it, install it there"
    return "ok", f"{name}: {inside.summary()}"


def program_is_there(setup: Setup) -> Answer:
    if script := setup.program.check_script(setup.project):
        return _imports_work(setup, script) or ("ok", f"{script} is in this project")
    return "skipped", "the command names no script of this project; add --job to try it"


def _imports_work(setup: Setup, script: str) -> Answer | None:
    executable, env = str(setup.program.executable), setup.profile.env | setup.sweep.env
    is_python = Path(executable).name.startswith("python") and ("/" not in executable or executable[0] == "/")
    if not (is_python or executable == "torchrun") or describe_image(setup.image, setup.profile) == "srun":
        return None
    packages, is_certain = needed_packages(setup.project / script, setup.project)
    if not packages:
        return None
    python = executable if is_python else None
    if not setup.image:  # as a trial finds it
        python = shutil.which(python) if python else None
    inside = images.look_inside(
        setup.image, setup.profile, binds=setup.sweep.binds, packages=packages, env=env, python=python
    )
    if not inside.absent:
        return None
    problem = f"{script} imports {', '.join(inside.absent)}, which {setup.image or 'its Python'} lacks"
    fix = "install what is missing there, or build an image with `tune image --package NAME`"
    return "failed" if is_certain and "PYTHONPATH" not in env else "warning", f"{problem}; {fix}"


def weights_load(setup: Setup, *, image_works: bool) -> Answer:
    project = Path(setup.previous.project) if setup.previous and setup.keeps_code else setup.source
    trainer = setup.program.trainer
    assert trainer
    sources = trainer.check_weights(project)
    call = trainer.trying_weights(first_point(setup.sweep), project)
    if not (call and image_works):
        return "ok", f"{', '.join(sources)}; not loaded here"
    inside = images.look_inside(
        setup.image, setup.profile, call=call, env=setup.profile.env | setup.sweep.env
    )
    if inside.call_error:
        raise UserError(inside.call_error.removeprefix("Image error: "))
    return (
        "ok",
        f"{', '.join(sources)}; {'those of the first trial fit' if sources[1:] else 'they fit'} its model",
    )


def binds_work(setup: Setup) -> Answer:
    kind = describe_image(setup.image, setup.profile)
    if kind == "srun":
        data = [Path(setup.data)] if setup.data and Path(setup.data).exists() else []
        check_mounts(Path(str(setup.image)), [setup.folder.out, *data])
        return "ok", f"{setup.image} mounts the output and the data"
    if kind != "apptainer":
        return "skipped", "there is no container"
    check_binds([*setup.sweep.binds, setup.folder.out])
    planned = plan_binds(setup.sweep.binds, optional=setup.profile.binds)
    if not setup.program.executable:
        images.look_inside(setup.image, setup.profile, binds=setup.sweep.binds)
    absent = [bind for bind in setup.profile.binds if not Path(parse_bind(bind).source).exists()]
    if absent:
        return "warning", f"{', '.join(absent)} will be left out, being absent; correct the profile's binds"
    return "ok", ", ".join([*(bind.target for bind in planned), "the data and the output"])


def data_readable(setup: Setup, *, has_entry: bool, image_works: bool) -> Answer:
    if has_entry:
        check_data_given(setup.sweep, setup.data)
    if not setup.data:
        return "skipped", "none was given"
    kind = setup.program.check_data(setup.data)
    trainer = setup.program.trainer
    found = (
        trainer.describe_data(setup.data, COUNTING_SECONDS, runs_here=is_run_here(setup)) if trainer else []
    )
    status: Status = "warning" if found[1:] else "ok"
    counted = "".join(f"\n{line}" for line in found)
    if kind == "digits":
        return status, f"the digits that come with tune{counted}"
    data = Path(setup.data)
    if not image_works:
        return status, f"{data} ({kind}), as seen from here{counted}"
    binds: list[str | Path] = [*data_binds(data), *setup.sweep.binds]
    inside = images.look_inside(setup.image, setup.profile, binds=binds, data=setup.data)
    if inside.unreadable:
        raise UserError(
            f"a trial cannot read {inside.unreadable}; mend its permissions or, if it is a link, "
            "add the place that it leads to to `binds`"
        )
    return status, f"{data} ({kind}) can be read by a trial{counted}"


def output_fits(setup: Setup, trials: int | None, parameters: int | None) -> Answer:
    check_writable(setup.profile, setup.folder.out)
    folder = quotas.nearest_existing(setup.folder.out)
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".tmp-", buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        raise UserError(f"cannot write in {folder}: {error.strerror}; choose another --out") from None

    each = BYTES_PER_TRIAL + BYTES_PER_PARAMETER * (parameters or 0)
    files, size = FROZEN_CODE[0] + (trials or 0) * FILES_PER_TRIAL, FROZEN_CODE[1] + (trials or 0) * each
    if problem := quotas.room_problem(setup.profile, setup.folder.out, files=files, size=size):
        raise UserError(
            f"{problem}; make room (`tune clean` helps), run fewer trials, or choose another --out"
        )
    is_nodes_own = file_system(folder) == "tmpfs" or any(map(folder.resolve().is_relative_to, NODES_OWN))
    if backend_of(setup.profile).has_queue and is_nodes_own and not setup.profile.fake_gpus:
        return "warning", f"{folder} seems to be this node's own, unseen by jobs; choose a shared --out"
    detail = f"{setup.folder.out} is writable, with {spell_bytes(shutil.disk_usage(folder).free)} free"
    if trials:
        unknown = "" if parameters else ", checkpoints apart"
        detail += f"; the sweep needs about {spell_bytes(size)} in {files:,} files{unknown}"
    return "ok", detail


def group_right(setup: Setup) -> Answer:
    group = quotas.project_group(setup.profile, setup.folder.out)
    if group is None:
        return "skipped", "the output is not in a project's space"
    if problem := quotas.group_problem(setup.profile, setup.folder.out):
        raise UserError(problem)
    return "ok", f"new files will belong to {quotas.group_name(group)}"
