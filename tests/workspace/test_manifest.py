"""What is copied, shared and omitted."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest

from tuner.common.errors import UserError
from tuner.control.sending import plan_shipment
from tuner.control.submission.manifests import manifest_of_linked, warnings_about
from tuner.programs.code import FrozenCode
from tuner.workspace import limits, planning
from tuner.workspace.manifest import Manifest

ALWAYS = {"train.py", "models/parameters.json"}


def test_by_default_all_is_copied_but_data_environments_and_what_runs_leave(files, tmp_path):
    copied = {
        "weights.pt": 11_000_000,
        "checkpoints/epoch3.pt": "",
        "configs/data/set.yaml": "",
        "dataset/loaders/images.py": "",
        "last_layer.npz": "",
        "latest.json": "",
        "runs/exp1/net.pt": "",
        ".hydra/config.yaml": "",
        "linked.txt": files.root / "train.py",
    }
    others = [
        "data/a.bin",
        "../datasets/a",
        "env/pyvenv.cfg",
        "images/a.png",
        "../results/a.csv",
        ".git/HEAD",
    ]
    others += ["out/last.ckpt", "latest.pth.tar", "runs/old/format.json", "runs/old/sweeps/a", "../../far/a"]
    links = {"far": tmp_path / "far", "conf": Path("configs"), "broken": Path("nowhere")}
    files.write(copied | dict.fromkeys(others, "") | links)
    manifest = files.manifest(data="images")
    assert manifest.copied.keys() == copied.keys() | ALWAYS
    assert manifest.aliases == {"conf": "configs"}
    assert manifest.shared == {
        "data": "data_folder",
        "../datasets": "data_folder",
        "env": "environment",
        "images": "data",
        "far": "link",
    }
    assert manifest.omitted == {
        ".git": "tools",
        "broken": "unreadable",
        "out/last.ckpt": "latest",
        "latest.pth.tar": "latest",
        "runs/old": "run_folder",
        "../*": "outside",
    }
    assert "out" in manifest.folders and str(tmp_path / "far") in manifest.binds
    manifest.write(tmp_path / "manifest.json")
    assert Manifest.read(tmp_path / "manifest.json") == manifest


def test_the_entry_decides_before_any_default(files):
    names = ["data/hyps/hyp.yaml", "data/hyps/b.yaml", "data/images/a", "data/cache/a", "data/ckpt_1.pt"]
    names += [
        "old/a",
        "old/base.pt",
        "pre/last.ckpt",
        "a.bin",
        "../../lib/a.py",
        "log/0.5/m.csv",
        "log/notes/m.csv",
    ]
    files.write(dict.fromkeys(names, "x: 1"))
    program = {
        "config": "data/hyps/hyp.yaml",
        "checkpoint": "data/ckpt_{x}.pt",
        "metrics": {"csv": "log/{lr}/m.csv"},
        "share": ["*.bin", "old/base.pt", "../../lib/"],
        "omit": ["./old", "data/cache"],
    }
    search = {"metric": "loss", "trials": 2}
    manifest = files.manifest(
        "--init=pre/last.ckpt", "{lr}", program=program, x=[1, 2], lr={"low": 0.1, "high": 1}, search=search
    )
    assert manifest.copied.keys() == ALWAYS | {"data/hyps/hyp.yaml", "pre/last.ckpt", "log/notes/m.csv"}
    assert manifest.shared.keys() == {"data/hyps/b.yaml", "data/images", "a.bin", "old/base.pt", "../../lib"}
    assert manifest.omitted.keys() == {"data/cache", "data/ckpt_1.pt", "old/a", "log/0.5/m.csv", "../*"}
    assert manifest.working_name == "home/project"


def test_a_slip_in_the_entry_is_named(files):
    files.write({"vocab.txt": "", "../common/base.yaml": ""})
    with pytest.raises(UserError, match=r"names vocap\.txt, which is not in .*did you mean vocab\.txt"):
        files.manifest(program={"share": ["vocap.txt"]})
    manifest = files.manifest("../common/base.yaml", program={"omit": ["*.ckp"]})
    outside, idle = warnings_about(manifest, files.plan().version.sweep)
    assert "names ../common/base.yaml, outside" in outside and "matches *.ckp" in idle


@pytest.fixture
def few_files(monkeypatch):
    for module in (limits, planning):
        monkeypatch.setattr(module, "MOST_FILES", 30)


def test_a_large_project_is_refused_with_the_line_that_makes_it_fit(files, few_files):
    many = [f"src/photos/{number % 3}/{number}.jpg" for number in range(60)] + [f"{n}.png" for n in range(35)]
    files.write(dict.fromkeys([*many, "src/net.py", "vocab.txt"], "") | {"src/big [1].npy": 250 * 10**6})
    with pytest.raises(UserError, match="too large to freeze") as refusal:
        files.manifest(program={"share": ["vocab.txt"]})
    line = json.loads("{" + re.search(r'"share": .*', str(refusal.value))[0] + "}")
    assert sorted(line["share"]) == ["*.png", "src/big [[]1].npy", "src/photos", "vocab.txt"]
    assert not (files.root / "runs").exists()
    assert files.manifest(program=line).copied.keys() == ALWAYS | {"src/net.py"}
    files.write({"src/photos/z/z/z.py": ""})  # which comes after more omitted files than the limit
    manifest = files.manifest(program={"omit": ["**/*.jpg", "**/*.npy", "*.png"]})
    assert manifest.copied.keys() == ALWAYS | {"src/net.py", "src/photos/z/z/z.py", "vocab.txt"}


def test_a_link_to_the_run_folders_is_not_shared(files, tmp_path):
    files.write({"../../scratch/exp1/net.pt": "", "runs": tmp_path / "scratch"})
    assert files.manifest().omitted["runs"] == "run_folder"


def test_what_is_sent_follows_the_entry_that_is_named(files):
    files.write({"big.npy": 250 * 10**6, "input.npz": "", "ckpt.pt": "", ".ssh/key": "", "report.html": ""})
    with chdir(files.root):
        files.entry()
        with pytest.raises(UserError, match=r'"share": \["big.npy"\]'):
            plan_shipment(["submit", "mine"])
        assert plan_shipment(["doctor"]).left == ["big.npy"]
        files.entry(program={"share": ["big.npy"], "checkpoint": "ckpt.pt"})
        shipment = plan_shipment(["submit", "mine"])
    assert set(map(str, shipment.files)) == ALWAYS | {"input.npz"}
    assert shipment.left == ["big.npy", "ckpt.pt"]


def test_what_an_earlier_release_linked_to_is_copied_unless_it_is_data_or_huge(files, tmp_path):
    originals = {"checkpoints/net.pt": "", "data/a": "", "huge.h5": 3 * 10**9, "../results/a.csv": ""}
    files.entry()
    version = files.plan().version
    files.write(originals)
    code = FrozenCode(tmp_path / "code-1")
    code.project.mkdir(parents=True)
    (code.project / "train.py").write_text("frozen")
    for name in ("checkpoints", "data", "huge.h5"):
        (code.project / name).symlink_to(files.root / name)
    (code.folder / "neighbours.json").write_text(
        json.dumps({"../results": str(files.root.parent / "results")})
    )
    manifest = manifest_of_linked(code, version)
    assert manifest.copied.keys() == {"train.py", "checkpoints/net.pt", "../results/a.csv"}
    assert manifest.shared == {"data": "data_folder", "huge.h5": "large"}
    assert Path(manifest.source("train.py", code.project)).read_text() == "frozen"
