"""The own program in examples/, by hand and through `tune submit`, and the documented contract."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import tune, tune_json
from tuner.programs.kinds import load_sweep
from tuner.space.entries.load import entry_names

ROOT = Path(__file__).parent.parent
ACTIVATED = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
HERE = ("--cluster", "workstation", "--gpus", "0", "--wait")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "my project", ignore=shutil.ignore_patterns("runs"))


def test_the_example_is_tuned_and_then_continued_to_more_epochs(project):
    out = project / "runs/spirals"
    submit = ("submit", "spirals", "--out", out, *HERE, "--set", "width=32")
    tune(*submit, cwd=project, env=ACTIVATED)
    best, worst = tune_json("best", out)
    assert (best["params"]["lr"], worst["params"]["lr"]) == (0.01, 0.0001)
    assert (best["state"], best["epochs"]) == ("completed", 12)
    assert best["value"] < 0.1 < worst["value"]

    tune(*submit, "--set", "lr=0.01", "--set", "epoch=14", cwd=project, env=ACTIVATED)
    (log,) = (out / "epoch=14+lr=0.01+seed=0+width=32").glob("*.stdout")
    assert re.findall(r'"epoch": (\d+)', log.read_text()) == ["13", "14"]


def test_the_example_obeys_the_stop_file_and_continues_exactly(tmp_path):
    def train(folder):
        folder.mkdir(exist_ok=True)
        paths = {"METRICS": folder / "metrics", "CHECKPOINT_DIR": folder, "STOP_FILE": tmp_path / "stop"}
        env = os.environ | {f"TUNE_{name}": str(path) for name, path in paths.items()}
        command = [sys.executable, ROOT / "examples/train.py", "--epochs", "3"]
        subprocess.run(command, env=env | {"OMP_NUM_THREADS": "1"}, check=True)
        return paths["METRICS"].read_text().splitlines()

    undisturbed = train(tmp_path / "undisturbed")
    assert len(undisturbed) == 3
    (tmp_path / "stop").touch()
    assert train(tmp_path / "paused") == undisturbed[:1]
    (tmp_path / "stop").unlink()
    assert train(tmp_path / "paused") == undisturbed


def test_its_entries_load_without_remark():
    path = ROOT / "examples/models/parameters.json"
    assert {tuple(load_sweep(path, name)[1]) for name in entry_names(path)} == {()}


def test_a_program_gets_the_documented_variables_and_its_values_as_text(project):
    code = (
        "import json, os, sys;"
        "json.dump({'env': list(os.environ), 'argv': sys.argv[1:]}, open(sys.argv[1], 'w'));"
        "open(os.environ['TUNE_METRICS'], 'a').write(json.dumps({'val_top1': 1}))"
    )
    note = "a b; $(touch ran) 'é' 100% #1 @ {data}"
    command = ["python", "-c", code, "{output}/seen.json", "{note}", "{data}"]
    entry = {"command": command, "note": note}
    (project / "models/parameters.json").write_text(json.dumps({"probe": entry}))
    data = project.parent / "data"
    data.mkdir()
    tune(
        "submit", "probe", "--out", project / "runs/probe", "--data", data, *HERE, cwd=project, env=ACTIVATED
    )

    [seen_file] = (project / "runs/probe").glob("*/probe/output/seen.json")
    seen = json.loads(seen_file.read_text())
    assert seen["argv"][1:] == [note, str(data)]
    page = (ROOT / "docs/program-reference.md").read_text()
    documented = set(re.findall(r"[A-Z_]+", " ".join(re.findall(r"^\| (`[A-Z].*?) \|", page, re.MULTILINE))))
    assert documented <= set(seen["env"])
    assert {name for name in seen["env"] if name.startswith("TUNE_")} - set(os.environ) <= documented
