import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.slurm import host_binds
from tuner.cluster.checks import check_image, check_mounts
from tuner.cluster.containers.binds import check_binds, data_binds
from tuner.cluster.containers.images import describe_image, python_in, srun_options, wrap
from tuner.cluster.profiles.detection import choose_profile
from tuner.common.errors import UserError
from tuner.programs.builtin.program import Builtin
from tuner.store.profile import Profile

PROFILE = Profile("test", binds=[*host_binds(), "/no/such/folder"], python=sys.executable)
# Not the virtual environment's: that never looks in ~/.local.
BASE_PYTHON = str(Path(sys.base_prefix, "bin", "python3"))
PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


def inside(image, code, *arguments, python=None, env=None, binds=(), workdir=None):
    command = [python or python_in(image, PROFILE), "-c", code, *map(str, arguments)]
    argv, host = wrap(
        command,
        profile=PROFILE,
        image=image,
        env=env or {},
        binds=binds,
        workdir=workdir or Path.cwd(),
        gpus=False,
    )
    # Without /tmp, where the tests' folders are, so that only our binds make them visible.
    result = subprocess.run(argv, env=host | {"APPTAINER_NO_MOUNT": "tmp"}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.container
def test_a_rank_keeps_its_gpu_and_rank_and_nothing_else(empty_image, monkeypatch):
    for name in ("PYTHONPATH", "APPTAINERENV_PYTHONPATH", "SINGULARITYENV_STRAY", "STRAY", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "/host")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    seen = json.loads(inside(empty_image, PRINT_ENVIRONMENT, env={"RANK": "5", "LOCAL_RANK": "1"}))
    assert (seen["RANK"], seen["LOCAL_RANK"], seen["CUDA_VISIBLE_DEVICES"]) == ("5", "1", "2,3")
    assert "/host" not in seen.values()


@pytest.mark.container
def test_values_are_never_evaluated(empty_image, project):
    values = ["$(touch ran)", "`touch ran`", "$HOME", "a'b\"c", "é\n\\", "", "a,b=c", " x ", "--"]
    env = {f"V{number}": value for number, value in enumerate(values)} | {"HOME": "/elsewhere"}
    assert env.items() <= json.loads(inside(empty_image, PRINT_ENVIRONMENT, env=env)).items()
    assert not list(project.iterdir())


@pytest.mark.container
def test_awkward_paths_are_bound(empty_image, tmp_path):
    names = ["a b", "it's", 'say "hi"', "$HOME", "100%j", "#1", "a@b", "é 日本", "a,b", "a:b", "a;b&c=d"]
    folders = [tmp_path / name for name in names]
    for folder in folders:
        folder.mkdir()
        (folder / "file").write_text(folder.name)
    image = shutil.copy(empty_image, folders[3] / 'it\'s "my" #1.sif')
    code = "import os, sys; print([open(path + '/file').read() for path in sys.argv[1:]], os.getcwd())"
    assert inside(str(image), code, *folders, binds=folders, workdir=folders[2]) == f"{names} {folders[2]}\n"


@pytest.mark.parametrize("name", ["$(touch ran)", "`touch ran`", "${HOME:?}", "a\\b", "a\nb"])
def test_paths_that_apptainer_would_evaluate_are_refused_by_name(name, tmp_path):
    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / name)
    with pytest.raises(UserError, match="cannot safely use a path with"):
        check_binds([tmp_path / "link"])


@pytest.mark.container
def test_linked_data_is_there_under_both_names(empty_image, tmp_path, project):
    real = tmp_path / "elsewhere/imagenet"
    real.mkdir(parents=True)
    (real / "file").write_text("x")
    links = [tmp_path / "link", project / "data"]  # the second lies in a folder that is bound itself
    for link in links:
        link.symlink_to(real)
    code = "import sys; print([open(path + '/file').read() for path in sys.argv[1:]])"
    assert inside(empty_image, code, real, *links, binds=links) == "['x', 'x', 'x']\n"


@pytest.mark.container
def test_a_subset_made_of_links_to_images_can_be_read(empty_image, tmp_path):
    links = [tmp_path / f"subset/train/{label}/1.jpg" for label in range(20)]
    for link in links:
        image = tmp_path / "full" / link.relative_to(tmp_path / "subset")
        for path in (link, image):
            path.parent.mkdir(parents=True)
        image.write_text("x")
        link.symlink_to(image)
    binds = data_binds(tmp_path / "subset")
    assert binds == [tmp_path / "full/train", tmp_path / "subset"]
    code = "import sys; print(sum(len(open(path).read()) for path in sys.argv[1:]))"
    assert inside(empty_image, code, *links, binds=binds) == "20\n"


@pytest.mark.container
def test_a_users_bind_can_be_moved_and_read_only(empty_image, tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", str(tmp_path))
    code = "import os; print(os.listdir('/data/project'), bool(os.statvfs('/data').f_flag & os.ST_RDONLY))"
    assert inside(empty_image, code, binds=["$PLACE:/data:ro"]) == "[] True\n"
    with pytest.raises(UserError, match="/no/such does not exist"):
        inside(empty_image, code, binds=["/no/such:/data"])


@pytest.mark.container
def test_a_broken_package_in_the_home_folder_is_not_imported(empty_image, tmp_path):
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": str(tmp_path / ".local")}))
    packages.mkdir(parents=True)
    (packages / "broken.py").write_text("raise SystemExit")
    code = "import importlib.util; print(bool(importlib.util.find_spec('broken')))"
    home = {"HOME": str(tmp_path)}
    assert inside(empty_image, code, python=BASE_PYTHON, env=home, binds=[tmp_path]) == "False\n"
    allowed = home | {"PYTHONNOUSERSITE": "0"}
    assert inside(empty_image, code, python=BASE_PYTHON, env=allowed, binds=[tmp_path]) == "True\n"


@pytest.mark.container
def test_compile_caches_are_on_the_nodes_own_disk(empty_image, tmp_path):
    cache = tmp_path / "node"
    cache.mkdir()
    code = "import os; [os.mkdir(os.environ[name + '_CACHE_DIR']) for name in ('TRITON', 'TORCHINDUCTOR')]"
    inside(empty_image, code, env={"TUNE_CACHE_DIR": str(cache)})
    assert sorted(path.name for path in cache.iterdir()) == ["inductor", "triton"]


@pytest.mark.container
def test_the_singularity_command_and_a_simg_file_work(empty_image, tmp_path, only_commands):
    image = str(shutil.copy(empty_image, tmp_path / "old.simg"))
    (tmp_path / "singularity").symlink_to(shutil.which("apptainer"))
    tools = Path(shutil.which("apptainer")).parent
    only_commands(singularity=f'PATH={tools}:/usr/bin:/bin exec {tmp_path}/singularity "$@"')
    assert check_image(PROFILE, image, Builtin.libraries) == "apptainer"
    assert json.loads(inside(image, PRINT_ENVIRONMENT, env={"RANK": "1"}))["RANK"] == "1"


@pytest.mark.container
def test_a_cut_copy_of_an_image_is_noticed(empty_image, tmp_path):
    whole = Path(empty_image).read_bytes()
    for content in (whole[:-1000], b"", b"<html>Not found</html>"):
        (tmp_path / "cut.sif").write_bytes(content)
        with pytest.raises(UserError, match="not a container image, or its copy is incomplete"):
            check_image(PROFILE, str(tmp_path / "cut.sif"), Builtin.libraries)


def test_a_virtual_environment_serves_as_an_image(tmp_path, monkeypatch):
    venv.create(tmp_path / "my env")
    (tmp_path / "stray.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = "import sys, importlib.util; print(sys.prefix, importlib.util.find_spec('stray'))"
    assert inside(str(tmp_path / "my env"), code, python="python") == f"{tmp_path}/my env None\n"


@pytest.mark.parametrize(
    ("image", "message"),
    [("missing.sif", "does not exist"), ("docker://pytorch/pytorch", "apptainer pull"), (".", "neither")],
)
def test_what_is_no_image_is_refused(image, message):
    with pytest.raises(UserError, match=message):
        describe_image(image, PROFILE)


def test_nv_is_given_only_for_real_gpus(project, only_commands):
    only_commands(apptainer="")
    (project / "a.sif").touch()
    options = {"image": "a.sif", "env": {}, "binds": [], "workdir": project, "gpus": True}
    assert "--nv" in wrap(["true"], profile=PROFILE, **options)[0]
    assert "--nv" not in wrap(["true"], profile=replace(PROFILE, fake_gpus=True), **options)[0]


def test_on_alps_srun_starts_the_container_and_its_file_must_mount_our_folders(project):
    file = project / "train.toml"
    file.write_text(f'image = "x"\nmounts = ["{project}/a:{project}/a"]\n')
    assert srun_options(choose_profile("daint"), "train.toml") == [f"--environment={file}"]
    check_mounts(file, [project / "a/runs"])
    with pytest.raises(UserError, match="/b is not mounted"):
        check_mounts(file, [project / "b"])
    with pytest.raises(UserError, match="fir cannot run"):
        describe_image(os.fspath(file), choose_profile("fir"))


def test_a_rank_within_srun_s_container_needs_neither_its_file_nor_our_python_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/opt/the-images-own")
    argv, environment = wrap(
        ["python"], choose_profile("daint"), "/not/mounted/.edf/t.toml", {}, [], "/", gpus=True
    )
    assert (argv, environment["PYTHONPATH"]) == (["python"], "/opt/the-images-own")
