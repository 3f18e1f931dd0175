"""In the style of YOLOv5: the rate in a --hyp file, tqdm columns, runs/train/expN/results.csv. The curve is simulated."""

import argparse
import glob
import math
import os
import pickle
import sys
import time
from pathlib import Path

import yaml
from tqdm import tqdm

ROOT = Path(os.path.relpath(Path(__file__).resolve().parent, Path.cwd()))
parser = argparse.ArgumentParser()
parser.add_argument("--hyp", type=str, default=ROOT / "hyp.yaml", help="hyperparameters path")
parser.add_argument("--epochs", type=int, default=100, help="total training epochs")
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--imgsz", "--img", type=int, default=640)
parser.add_argument("--resume", nargs="?", const=True, default=False, help="resume most recent training")
parser.add_argument("--project", default=ROOT / "runs/train", help="save to project/name")
parser.add_argument("--name", default="exp", help="save to project/name")
parser.add_argument("--exist-ok", action="store_true", help="existing project/name ok, do not increment")
parser.add_argument("--seed", type=int, default=0)
opt = parser.parse_args()


def log(text):
    print(text, file=sys.stderr)


log("\x1b[34m\x1b[1mtrain: \x1b[0m" + ", ".join(f"{k}={v}" for k, v in vars(opt).items()))
if opt.resume:
    last = (
        opt.resume
        if isinstance(opt.resume, str)
        else max(glob.glob("./**/last*.pt", recursive=True), key=os.path.getctime)
    )
    save_dir, state = Path(last).parent.parent, pickle.loads(Path(last).read_bytes())
    hyp, epochs, first = state["hyp"], state["epochs"], state["epoch"] + 1
    assert first > 0, f"{last} training to {epochs} epochs is finished, nothing to resume."
    log(f"Resuming training from {last} from epoch {first} to {epochs} total epochs")
else:
    hyp, epochs, first = yaml.safe_load(Path(opt.hyp).read_text()), opt.epochs, 0
    save_dir, number = Path(opt.project, opt.name), 2
    while save_dir.exists() and not opt.exist_ok:
        save_dir, number = Path(opt.project, f"{opt.name}{number}"), number + 1
(save_dir / "weights").mkdir(parents=True, exist_ok=True)
(save_dir / "hyp.yaml").write_text(yaml.safe_dump(hyp))
log("\x1b[34m\x1b[1mhyperparameters: \x1b[0m" + ", ".join(f"{k}={v}" for k, v in hyp.items()))
log(f"Logging results to {save_dir}\nStarting training for {epochs} epochs...")

quality = math.exp(-0.5 * math.log10(hyp["lr0"] / 0.001) ** 2)
for epoch in range(first, epochs):
    learnt = quality * (1 - math.exp(-0.5 * (epoch + 1)))
    box, obj, cls = 0.11 - 0.07 * learnt, 0.08 - 0.03 * learnt, 0.09 - 0.07 * learnt
    log(("\n" + "%11s" * 7) % ("Epoch", "GPU_mem", "box_loss", "obj_loss", "cls_loss", "Instances", "Size"))
    bar = tqdm(range(8), bar_format="{l_bar}{bar:10}{r_bar}")
    for _ in bar:
        time.sleep(0.025)
        bar.set_description(
            ("%11s" * 2 + "%11.4g" * 5) % (f"{epoch}/{epochs - 1}", "0G", box, obj, cls, 213, opt.imgsz)
        )
    heading = ("%22s" + "%11s" * 6) % ("Class", "Images", "Instances", "P", "R", "mAP50", "mAP50-95")
    for _ in tqdm(range(4), desc=heading, bar_format="{l_bar}{bar:10}{r_bar}"):
        pass
    scores = (0.75 * learnt, 0.64 * learnt, 0.71 * learnt, 0.47 * learnt)
    log(("%22s" + "%11i" * 2 + "%11.3g" * 4) % ("all", 128, 929, *scores))
    keys = [
        "epoch",
        "train/box_loss",
        "train/obj_loss",
        "train/cls_loss",
        "metrics/precision",
        "metrics/recall",
    ]
    keys += [
        "metrics/mAP_0.5",
        "metrics/mAP_0.5:0.95",
        "val/box_loss",
        "val/obj_loss",
        "val/cls_loss",
        "x/lr0",
    ]
    values = [epoch, box, obj, cls, *scores, box * 0.9, obj * 0.6, cls * 0.8, hyp["lr0"]]
    table = save_dir / "results.csv"
    header = "" if table.exists() else ",".join(f"{key:>20}" for key in keys) + "\n"
    with table.open("a") as file:
        file.write(header + ",".join(f"{value:20.5g}" for value in values) + "\n")
    state = {"epoch": epoch if epoch < epochs - 1 else -1, "epochs": epochs, "hyp": hyp}
    for name in ("last.pt", "best.pt"):
        (save_dir / "weights" / name).write_bytes(pickle.dumps(state))
log(f"\n{epochs - first} epochs completed in 0.000 hours.\nResults saved to {save_dir}")
