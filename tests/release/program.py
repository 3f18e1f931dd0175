"""A user's training program, as the first release documents it. The score is best at x = 0.5.

Each start is noted in $STAGE/starts. If $STAGE/hold has the number N, the Nth start waits until it is told
to stop, and then trains and saves one epoch.
"""

import json
import os
import time
from pathlib import Path

import psutil

params = json.loads(Path(os.environ["TUNE_PARAMS"]).read_text())
stage = Path(os.environ["STAGE"])
checkpoint = Path(os.environ["TUNE_CHECKPOINT_DIR"], "state")
stop_file = Path(os.environ["TUNE_STOP_FILE"])
done = int(checkpoint.read_text()) if checkpoint.exists() else 0


def append(path, record):
    with Path(path).open("a") as file:
        file.write(json.dumps(record) + "\n")


parents = [{"pid": parent.pid, "argv": parent.cmdline()} for parent in psutil.Process().parents()]
start = {"params": params, "from": done, "pid": os.getpid(), "parents": parents, "env": dict(os.environ)}
append(stage / "starts", start)
number = len((stage / "starts").read_text().splitlines())
is_held = (stage / "hold").exists() and (stage / "hold").read_text() == str(number)
if is_held:  # before it reports, so that no search has a reason to pause it
    (stage / "held").touch()
    while not stop_file.exists():
        time.sleep(0.05)

for epoch in range(done + 1, params["epoch"] + 1):
    score = 100 * (1 - abs(params["x"] - 0.5)) * epoch / (epoch + 1)
    append(os.environ["TUNE_METRICS"], {"epoch": epoch, "val_top1": score, "val_loss": 100 - score})
    checkpoint.with_name("new").write_text(str(epoch))
    checkpoint.with_name("new").replace(checkpoint)
    if stop_file.exists():
        break
