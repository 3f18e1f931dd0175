import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import tune
from tests.support.slurm import wait_until
from tuner.cluster.storage import copying
from tuner.cluster.storage.copying import Copy, plan_copy
from tuner.common.errors import UserError

NAMES = [
    "a b/it's.jpg",
    "#1",
    ";x",
    "-rf",
    "é/$(touch ran)",
    "line\nbreak",
    "[a]*",
    "deep/er/still/x",
    ".hidden",
]
STALLS_BEFORE_NAMING = """
import time
from tuner.cli.main import main
from tuner.cluster.storage.copying import Copy
Copy._verify = lambda self, name: time.sleep(600)
main()
"""


@pytest.fixture
def source(tmp_path):
    folder, noise = tmp_path / "my: data", random.Random(0)
    for name, size in {**dict.fromkeys(NAMES, 3000), "empty": 0, "large": 3_000_000}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(noise.randbytes(size))
    (folder / "no files").mkdir()
    (folder / "link").symlink_to("large")
    (folder / "large").chmod(0o444)
    return folder


def contents(folder):
    return {
        path.relative_to(folder): path.is_file()
        and (path.is_symlink(), path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def copy(plan):
    steps = []
    work = Copy(plan, group=None, advance=steps.append)
    work.run(jobs=3)
    assert sum(steps) == sum(plan.files.values())
    return work


def test_a_copy_is_exact_and_repeating_it_changes_nothing(source, project):
    assert "Copied and verified 12 files" in tune("data", "copy", source, "copy").stdout
    assert contents(project / "copy") == contents(source)
    again = copy(plan_copy(source, project / "copy"))
    assert (len(again.copied), len(again.already_there)) == (0, 12)


@pytest.mark.parametrize("part", ["right", "wrong", "too long"])
def test_an_interrupted_file_is_continued_and_checked(part, source, project):
    plan = plan_copy(source, project)
    plan.staging.mkdir()
    whole = (source / "large").read_bytes()
    (plan.staging / "large").write_bytes(
        {"right": whole[:9999], "wrong": bytes(9999), "too long": whole * 2}[part]
    )
    os.link(plan.staging / "large", project.parent / "part")
    copy(plan)
    assert contents(project) == contents(source)
    assert (project / "large").samefile(project.parent / "part"), "the part is mended where it lies"


def test_a_killed_copy_leaves_no_partial_file_and_can_be_finished(source, project):
    argv = [sys.executable, "-c", STALLS_BEFORE_NAMING, "data", "copy", source, project]
    with subprocess.Popen(argv, start_new_session=True) as first:
        try:
            wait_until(lambda: any(path.stat().st_size for path in project.glob(".tune*/large")), "a part")
            with pytest.raises(UserError, match="already running"):
                copy(plan_copy(source, project))
        finally:
            os.killpg(first.pid, 9)
    assert not (project / "large").exists()
    copy(plan_copy(source, project))
    assert contents(project) == contents(source)


def test_a_copy_that_arrives_damaged_never_gets_its_name(source, project, monkeypatch):
    monkeypatch.setattr(
        copying, "forget_cached", lambda descriptor: os.truncate(f"/proc/self/fd/{descriptor}", 7)
    )
    with pytest.raises(UserError, match="large: its copy differs"):
        copy(plan_copy(source / "large", project))
    assert not (project / "large").exists()


def test_other_peoples_files_are_left_alone(source, project):
    (project / "#1").write_bytes(bytes(3000))
    shutil.copystat(source / "#1", project / "#1")  # so that only its bytes tell it apart
    (project / "mine").write_text("mine")
    before = contents(project)
    assert f"{project}/#1" in tune("data", "copy", source, project, code=2).stderr
    assert contents(project) == contents(source) | before


def test_one_file_goes_into_a_folder_or_takes_a_new_name(source, project):
    copy(plan_copy(source / "large", project))
    copy(plan_copy(source / "large", project / "new/name"))
    assert sorted(map(str, contents(project))) == ["large", "new", "new/name"]


def test_a_link_that_leads_outside_still_leads_there(source, project, tmp_path):
    (tmp_path / "outside").write_text("x")
    (source / "out").symlink_to("../outside")
    copy(plan_copy(source, project / "deeper"))
    assert (project / "deeper/out").read_text() == "x"


@pytest.mark.skipif(os.geteuid() != 0, reason="giving away a folder needs root")
def test_new_files_get_the_projects_group(source, tmp_path, own_profile):
    lab = tmp_path / "projects/def-lab"
    (lab / "copy").mkdir(parents=True)
    (lab / "copy/mine").touch()
    os.chown(lab, -1, 4321)
    own_profile(project_roots=[str(lab.parent)])
    tune("data", "copy", source, lab / "copy", "--cluster", "lab")
    assert [path.name for path in lab.rglob("*") if path.lstat().st_gid != 4321] == ["copy", "mine"]


def test_it_warns_before_passing_a_file_quota(source, tmp_path, own_profile):
    mine = tmp_path / "scratch/me"
    mine.mkdir(parents=True)
    for number in range(5):
        (mine / str(number)).touch()
    own_profile(file_quotas={str(mine.parent): 20})
    command = ["data", "copy", source, mine / "copy", "--cluster", "lab"]
    assert "18 more files would pass the quota of 20" in tune(*command, code=2).stderr
    assert not (mine / "copy").exists()
    assert "quota of 20" in tune(*command, "--force").stderr
    assert contents(mine / "copy") == contents(source)


@pytest.mark.parametrize(
    ("origin", "target", "message"),
    [
        ("missing", "b", "no such file"),
        (".", "inner", "lies inside"),
        (".", "me@fir:data", "another machine"),
    ],
)
def test_mistakes_are_named(origin, target, message, project):
    assert message in tune("data", "copy", origin, target, code=2).stderr
    assert not list(project.iterdir())
