"""The examples of the page on users' own scripts, and a project that holds their scripts."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "own-program.md").read_text()
ENTRIES = json.loads("{" + ",".join(re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)) + "}")
PYTHON = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# Plain training in one process, for each (lr, epochs): what an undisturbed script must give.
UNDISTURBED = """
import json, sys, torch, toy
toy.SECONDS_PER_BATCH = 0
curves = []
for lr, epochs, nesterov in json.loads(sys.argv[1]):
    model = toy.network()
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.5, nesterov=nesterov)
    curves.append([toy.train_one_epoch(model, optimizer) or toy.validate(model) for _ in range(epochs)])
print(json.dumps(curves))
"""


def with_scripts(project, name, **changes):
    shutil.copytree(ROOT / "examples" / "scripts", project.root, dirs_exist_ok=True)
    project.env |= OFFLINE | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    project.entries(mine=ENTRIES[name] | changes)


def run_python(project, code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(
        command, cwd=project.root, env=os.environ | project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def undisturbed(project, trials, epochs):
    rates = [next(value for key, value in trial.params.items() if key.endswith("lr")) for trial in trials]
    asked = [
        [lr, epochs, trial.params.get("nesterov", False)] for lr, trial in zip(rates, trials, strict=True)
    ]
    return json.loads(run_python(project, UNDISTURBED, json.dumps(asked)))
