"""What is sent, and what is left alone."""

import os
import subprocess
from pathlib import Path

import pytest

from tuner.common.errors import UserError
from tuner.control.importing import add_entry
from tuner.control.sending import entries_brought_back, plan_shipment
from tuner.remote import code


def write(root, files):
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".tune" not in path.parts)
    return {str(path.relative_to(root)): path.read_text() for path in files}


def send(session):
    return code.send(session, plan_shipment().files)


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True)


@pytest.mark.parametrize("repository", ["none", "own", "one that ignores it"])
def test_code_goes_as_it_is_and_data_results_and_ignored_files_stay(session, there, repository):
    sent = {
        "train.py": "edited",
        "a b/$(x) 'é'.py": "new",
        ".gitignore": ".env\nlogs/\n",
        "data/a/__init__.py": "",
    }
    sent |= {"data/__init__.py": "", "sub/.gitignore": "*.key\n"}
    write(".", sent | {"train.py": "committed"})
    if repository == "own":
        git("init", "-q")
        git("add", "train.py")
        git("commit", "-qm", "first")
    elif repository != "none":
        git("init", "-q", "..")
        write("..", {".gitignore": "*\n"})
    write(".", sent)
    kept = [".env", "logs/a.txt", "sub/my.key", "datasets/x.csv", "runs/a/b.txt", "last.pt", ".venv/x.py"]
    write(
        ".",
        dict.fromkeys(kept, "") | {"tune.json": "{}", "elsewhere/format.json": "", "elsewhere/sweeps/a": ""},
    )
    send(session)
    assert contents(there) == sent
    assert plan_shipment().left == ["datasets", "elsewhere", "last.pt"]


def test_a_clone_inside_the_project_keeps_its_own_rules(session, there):
    write(".", {"vendor/net.py": "", "vendor/token": ""})
    git("init", "-q")
    git("init", "-q", "vendor")
    write(".", {"vendor/.git/info/exclude": "token\n"})
    send(session)
    assert contents(there) == {"vendor/net.py": ""}


def test_edits_deletions_and_modes_follow_and_only_changes_travel(session, there):
    write(".", {"a.py": "1", "run.sh": "", "old/b.py": "", "c": "a file"})
    assert send(session) == (4, 0)
    assert send(session) == (0, 0)
    for name in ("old/b.py", "c"):
        Path(name).unlink()
    write(".", {"a.py": "2", "c/d.py": "now a folder"})
    Path("run.sh").chmod(0o755)
    assert send(session) == (2, 2)
    assert contents(there) == {"a.py": "2", "run.sh": "", "c/d.py": "now a folder"}
    assert os.access(there / "run.sh", os.X_OK)
    assert not (there / "old").exists()


def test_no_copy_is_more_open_than_its_source(session, there):
    write(".", {".env": "secret", "private/a.py": "", "open.py": ""})
    modes = {".": 0o755, ".env": 0o600, "private": 0o700, "open.py": 0o644}
    for name, mode in modes.items():
        Path(name).chmod(mode)
    code.send(session, [Path(".env"), Path("private/a.py"), Path("open.py")])
    assert [(there / name).stat().st_mode & 0o777 for name in list(modes)[1:]] == [0o600, 0o700, 0o644]
    Path().chmod(0o700)
    code.send(session, [Path("open.py")])
    assert (there / "open.py").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in (there / ".tune").iterdir()] == ["sent.json"]


@pytest.mark.parametrize("theirs", ["edited.py", "new.py", "pkg", "same.py"])
def test_what_was_written_there_is_never_overwritten(session, there, theirs):
    write(there, {"same.py": "theirs"})
    write(".", {"edited.py": "1", "other.py": "1", "same.py": "theirs"})
    send(session)
    write(there, {theirs: "theirs"})
    before = contents(there)
    write(".", {"other.py": "2", "pkg/a.py" if theirs == "pkg" else theirs: "mine"})
    with pytest.raises(UserError, match=f"(?s)written in .*\n  {theirs}\nNothing was changed"):
        send(session)
    assert contents(there) == before


def test_what_was_written_there_is_never_deleted(session, there):
    write(".", {"pkg/a.py": "", "edited.py": ""})
    send(session)
    theirs = {"pkg/notes": "theirs", "edited.py": "theirs"}
    write(there, theirs)
    for name in ("pkg/a.py", "edited.py"):
        Path(name).unlink()
    send(session)
    assert contents(there) == theirs


def test_another_project_of_the_same_name_is_turned_away(session):
    send(session)
    with pytest.raises(UserError, match="holds the project .*laptop, not this one"):
        session.ask("enter", folder=session.folder, only_for="/elsewhere/laptop")


def test_a_home_folder_is_not_a_project(session, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with pytest.raises(UserError, match="project's own folder"):
        plan_shipment()


def test_an_entry_that_the_host_drafts_comes_back_and_can_be_edited(session, there):
    file = Path("models/parameters.json")
    code.send(session, [])
    with entries_brought_back(session, ["try", "--", "python", "a.py", "--params", "b.json"]):
        add_entry(there / file, "a", {"lr": 1})
    assert file.read_text() == (there / file).read_text()
    add_entry(file, "a", {"lr": 2})
    assert code.send(session, [file]) == (1, 0) and '"lr": 2' in (there / file).read_text()
