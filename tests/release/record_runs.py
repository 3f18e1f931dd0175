"""Has a release write run folders: python -m tests.release.record_runs CHECKOUT COMMIT FOLDER

The archive holds a project with `unedited.py` as train.py, its run folders, and in `expected.json` what that
release read from them. FOLDER is where they are made, so it appears in their files.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

from tests.release.user import FIXTURES, Tune, UserProject
from tests.support.slurm import wait_until

SCRIPT = {
    "command": ["python3", "train.py", "--epochs", "{epoch}"],
    "program": {
        "args": "flags",
        "metrics": {"regex": r"Epoch \[(?P<epoch>\d+).*val loss (?P<val_loss>\S+)"},
        "checkpoint": "state.json",
        "resume": ["--resume", "{checkpoint}"],
    },
    "resources": {"gpus": 0, "cpus": 1, "parallel": 1},
}
LOSS = {"metric": "val_loss", "goal": "min"}
STAGED = {"epoch": 2, "lr": [0.1, 0.25, 0.7], "search": LOSS | {"then": {"top": 2, "set": {"epoch": 4}}}}
ENTRIES = {
    "finished": {"epoch": 3, "lr": [0.1, 0.25, 0.4, 0.7], "width": [1, 2], "search": LOSS},
    "half_done": {
        "epoch": 6,
        "lr": [0.9, 0.7, 0.1, 0.25],
        "env": {"PACE": "0.7"},
        "search": LOSS | {"stopping": "asha", "grace": 2},
    },
    "staged": STAGED,
    "staged_half_done": STAGED | {"env": {"PACE": "0.7"}},
}


def cancel_when(tune, name, condition):
    tune("submit", name, "--cluster", "workstation")
    wait_until(lambda: condition(tune.json("status", name)), name)
    tune("cancel", name)


def write_runs(checkout, commit, folder):
    project = UserProject(folder)
    tune = Tune(checkout, project)
    shutil.copy(Path(__file__).with_name("unedited.py"), project.root / "train.py")
    project.write("models/parameters.json", {name: SCRIPT | entry for name, entry in ENTRIES.items()})
    for name in ("finished", "staged"):
        tune("submit", name, "--cluster", "workstation", "--wait")
    cancel_when(tune, "half_done", lambda rows: sum(row["state"] == "paused" for row in rows) >= 2)
    cancel_when(tune, "staged_half_done", lambda rows: any(row["state"] == "completed" for row in rows))
    expected = {
        name: {"status": tune.json("status", name), "curves": tune("export", name, "--curves")}
        | ({} if "half" in name else {"best": tune.json("best", name)})
        for name in ENTRIES
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))
    with tarfile.open(FIXTURES / f"runs-{commit}.tar.xz", "w:xz", preset=9) as archive:
        for name in ("project", "expected.json"):
            archive.add(folder / name, name, filter=lambda each: None if "__pycache__" in each.name else each)


if __name__ == "__main__":
    write_runs(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]))
