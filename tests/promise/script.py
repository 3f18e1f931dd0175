"""A training script whose habits are chosen by the HABITS line that a test puts above it.

Each value depends on the state before it, so a wrong continuation shows. A value taken before any training is
the lowest of all, so it wins wherever it is judged. In $STAGE it notes what it has reported, and it waits at
the steps that $STAGE/faults lists, until the test has dealt that fault.
"""

import argparse
import glob
import json
import os
import shutil
import time
from pathlib import Path

H = globals()["HABITS"]
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--epochs", type=int)
parser.add_argument("--resume")
args = parser.parse_args()
stage, out = Path(os.environ["STAGE"]), Path(H["out"])


def note(name, value):
    with (stage / name).open("a") as file:
        file.write(json.dumps(value) + "\n")


def may_be_hit(where):
    note("steps", where)
    count = len((stage / "steps").read_text().splitlines())
    if str(count) in (stage / "faults").read_text().split():
        (stage / "waiting").touch()
        while (stage / "waiting").exists():
            time.sleep(0.01)


def write_slowly(path, text):
    with path.open("w") as file:
        file.write(text[:5])
        file.flush()
        may_be_hit("in a save")
        file.write(text[5:])


def save(done, state):
    text = json.dumps({"done": done, "state": state})
    if H["saves"] == "one file":
        write_slowly(out / "model.ckpt", text)
    elif H["saves"] == "renamed file":
        write_slowly(out / "model.ckpt.new", text)
        (out / "model.ckpt.new").replace(out / "model.ckpt")
    elif H["saves"] == "numbered files":
        write_slowly(out / f"model-{done}.ckpt", text)
    elif H["saves"] == "folders":
        (out / f"save-{done}").mkdir(exist_ok=True)
        (out / f"save-{done}/history.json").write_text('{"a": 1}\n{"a": 2}\n')
        write_slowly(out / f"save-{done}/state", text)


def load():
    found = sorted(glob.glob(H["checkpoint"]), key=os.path.getmtime) if H["finds_its_save"] else []  # noqa: PTH207
    if not (name := args.resume or (found and found[-1])):
        return 0, 4.0
    saved = json.loads((Path(name, "state") if H["saves"] == "folders" else Path(name)).read_text())
    return saved["done"], saved["state"]


def report(label, value):
    key = H["counts"]
    row = ({} if label is None else {key: label}) | {"val_loss": value}
    if H["logs"] == "lines":
        print(f"{key} {label}:" * (label is not None), f"val_loss {value}", flush=True)
    elif H["logs"] == "tables":
        print(f"| val_loss | {value} |" + f"\n| {key} | {label} |" * (label is not None), flush=True)
    elif H["logs"] == "csv":
        with (out / "log.csv").open("a") as file:
            file.write(f"{key},val_loss\n" * (not file.tell()) + f"{row.get(key, '')},{value}\n")
    else:
        with Path(os.environ["TUNE_METRICS"] if H["logs"] == "tune" else out / "log.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")


def label_of(done, part):
    """For the `part`th validation of the epoch that follows `done` whole ones."""
    if H["counts"] == "step":
        return 10 * (done * H["per_epoch"] + part)
    return done + H["first_epoch"]


start, state = load()
note("starts", start)
if not start and H["tidies_up"]:
    shutil.rmtree(out, ignore_errors=True)
out.mkdir(exist_ok=True)
(out / "notes.txt").write_text(f"lr {args.lr}")
if H["before"] and (not start or H["before_each_start"]):
    label = {"no label": None, "next label": label_of(start, 1), "zero": start}[H["before"]]
    report(
        label_of(start, 0) if H["counts"] == "step" and label is not None else label, state if start else 0.01
    )
for done in range(start, args.epochs):
    is_due = (done + 1) % H["saves_every"] == 0
    for part in range(1, H["per_epoch"] + 1):
        time.sleep(float(os.environ["PACE"]) / H["per_epoch"])
        may_be_hit("in training")
        state = round(0.7 * state + args.lr, 6)
        if is_due and part == H["per_epoch"] and H["saves_first"]:
            save(done + 1, state)
        report(label_of(done, part), state)
        place = label_of(done, part) if H["counts"] == "step" else done + part / H["per_epoch"]
        note("reported", [args.lr, place, state])
    if is_due and not H["saves_first"]:
        save(done + 1, state)
