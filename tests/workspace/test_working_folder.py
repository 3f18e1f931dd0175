"""A trial's copy of the project: what it gets, what it leaves, and what it cannot reach."""

import os
import shutil
from pathlib import Path

import pytest

from tuner.workspace import working_folder
from tuner.workspace.common_writes import MOST_LISTED, CommonPlaces
from tuner.workspace.copying import copy_project
from tuner.workspace.globs import Globs
from tuner.workspace.redirect import Redirect
from tuner.workspace.working_folder import WorkingFolder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def frozen(files, tmp_path):
    """Freezes the project, and returns a working folder with the function that fills it."""

    def freeze():
        manifest, copy = files.manifest(), tmp_path / "code-1" / "project"
        copy.parent.mkdir()
        copy_project(manifest, files.root, copy)
        working = WorkingFolder(tmp_path / "trial", manifest.working_name)
        return working, lambda: working.fill(manifest, copy, Globs(["*.ckpt"]), lambda _name, text: text)

    return freeze


def test_a_trial_finds_its_folder_as_it_left_it_and_changes_no_original(files, frozen):
    files.write(
        dict.fromkeys(["a", "b", "old/epoch9.pt", "assets/c", "src/d.py", "data/e", "x.ckpt"], "theirs")
    )
    working, fill = frozen()
    before, work = contents(files.root), working.path
    fill()
    assert not (work / "x.ckpt").exists() and (work / "data").is_symlink()
    (work / "a").write_text("trial")
    (work / "b").rename(work / "b2")
    for name in ("old", "assets"):
        shutil.rmtree(work / name)
    (work / "assets").symlink_to(files.root / "assets")
    (work / "src" / "__pycache__").mkdir()
    for _ in range(2):
        working.clear()
        assert sorted(path.name for path in work.iterdir()) == ["a", "assets", "b2"]
        fill()
        assert contents(work).keys() == {"a", "b2", "src/d.py", "train.py", "models/parameters.json"}
        assert (work / "a").read_text() == "trial" and contents(files.root) == before


@pytest.mark.parametrize("step", ["copy_file", "_remove_if_empty"])
def test_a_kill_while_the_folder_is_filled_or_cleared_loses_no_file(files, frozen, monkeypatch, step):
    files.write({"src/a.py": "whole"})
    working, fill = frozen()

    def killed(*arguments, **_options):
        if step == "copy_file":
            Path(arguments[1]).write_text("ha")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(working_folder, step, killed)
        fill()
        working.clear()
    working.clear()
    fill()
    assert contents(working.path) == contents(files.root)
    working.clear()
    assert not working.top.exists()


def test_no_copy_is_more_open_than_its_source(files, frozen, tmp_path):
    files.write(
        {".env": "", "keys/a": "", "run.sh": "", "../../vault/token": "", "token": tmp_path / "vault/token"}
    )
    for name, mode in {
        ".env": 0o600,
        "keys": 0o700,
        "run.sh": 0o750,
        "../../vault": 0o700,
        "..": 0o750,
    }.items():
        (files.root / name).chmod(mode)
    working, fill = frozen()
    fill()
    expected = {".": 0o750, ".env": 0o600, "keys": 0o700, "run.sh": 0o750, "token": 0o600, "train.py": 0o644}
    for copy in (tmp_path / "code-1" / "project", working.path):
        assert {name: (copy / name).stat().st_mode & 0o777 for name in expected} == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="it gives a file to another group")
def test_a_copy_in_another_group_is_closed_to_that_group(files, frozen):
    files.write({"ours": ""})
    os.chown(files.root / "ours", -1, 12345)
    (files.root / "ours").chmod(0o640)
    working, fill = frozen()
    fill()
    assert (working.path / "ours").stat().st_mode & 0o777 == 0o600


def test_paths_into_the_project_mean_the_copy(files, tmp_path):
    files.write({"src/a.py": "", "data/a": "", "../project2/a": "", "../../alias": files.root})
    root, variables = files.root, {"HOME": str(files.root.parent), "PWD": str(files.root)}
    redirect = Redirect(files.manifest(), Path("/my copy"), variables)
    lines = {
        f"cd {root} && python {root}/train.py": "cd '/my copy' && python '/my copy/train.py'",
        f'export PYTHONPATH="$PYTHONPATH:{root}/src"': 'export PYTHONPATH="$PYTHONPATH:/my copy/src"',
        'cd ~/project/; cd "$HOME"/project': "cd '/my copy/'; cd '/my copy'",
        "cd ${HOME}/project": "cd '/my copy'",
        f"TOP={tmp_path}\ncd $TOP/alias/src": f"TOP={tmp_path}\ncd '/my copy/src'",
        f"x --out={root}/new_$i": "x --out='/my copy/new_'$i",
    }
    assert {line: redirect.shell(line) for line in lines} == lines
    for same in (
        f"{root}/data/a",
        f"{root}2/a",
        f"/mnt{root}",
        f"host:/x{root}",
        "$PWD/src",
        "$UNSET/project",
    ):
        assert redirect.shell(same) == same
    assert redirect.value({"out": [f"{root}/out", 1]}) == {"out": ["/my copy/out", 1]}
    text = f"cd {root}".encode()
    assert redirect.script("notes.md", text) == text != redirect.script("job.sbatch", text)
    code = 'save("{}/best.pt", a / b)\r\nload("{}/data/a", "https://example.org/project")\n'
    for name, spelled in (("train.py", root), ("conf.yaml", "~/project")):
        edited = redirect.script(name, code.format(spelled, root).encode())
        assert edited.decode() == code.format("/my copy", root)


@pytest.mark.parametrize(
    ("name", "mode", "is_noticed"),
    [
        ("all.csv", "a", False),
        ("new/other.log", "w", False),
        ("starts", "a", False),
        ("all.csv", "w", True),
        ("last.ckpt", "a", True),
        ("new/epoch1.pt", "w", True),
        ("cache/a", "w", False),
        ("last.ckpt", None, True),
    ],
)
def test_a_write_in_a_common_folder_is_noticed_unless_it_adds_to_a_log(files, name, mode, is_noticed):
    files.write({"out/all.csv": "a,b\n", "out/last.ckpt": "1", "out/cache/a": ""})
    out = files.root / "out"
    places = CommonPlaces([str(out)], lambda path: path.endswith("/cache"))
    (out / name).parent.mkdir(exist_ok=True)
    if mode:
        with (out / name).open(mode) as file:
            file.write("something longer\n")
    else:
        (out / name).unlink()
    assert places.written() == ((str(out), str(out / name)) if is_noticed else None)


def test_a_new_file_passes_for_a_log_only_while_it_is_added_to(files):
    files.write({"out/other": ""})
    out = files.root / "out"
    places = CommonPlaces([str(out)], lambda _path: False)
    for text, is_noticed in [("1 0.5\n", False), ("1 0.5\n2 0.4\n", False), ("3 0.3 and more\n", True)]:
        (out / "state.txt").write_text(text)
        assert bool(places.written()) == is_noticed


def test_a_folder_too_large_to_list_is_judged_by_its_time(files):
    files.write({f"set/{number}": "" for number in range(MOST_LISTED + 1)})
    os.utime(files.root / "set", (0, 0))
    places = CommonPlaces([str(files.root)], lambda _path: False)
    assert places.written() is None
    files.write({"set/last.ckpt": ""})
    assert places.written() == (str(files.root), str(files.root / "set"))
