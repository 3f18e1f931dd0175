"""In the style of fairseq: fields between bars, and it continues from checkpoint_last.pt unasked. The curve is simulated."""

import argparse
import logging
import math
import os
import pickle
import shutil
import sys
import time

logging.basicConfig(
    format="%(asctime)s | %(levelname)s | %(name)s | %(message)s",
    datefmt="%Y-%m-%d %H:%M:%S",
    level="INFO",
    stream=sys.stdout,
)
log = logging.getLogger("fairseq_cli.train").info
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("data")
parser.add_argument("--arch", "-a", default="transformer")
parser.add_argument("--lr", "--learning-rate", default="0.25", metavar="LR_1,LR_2,...,LR_N")
parser.add_argument("--max-epoch", "--me", default=0, type=int, help="force stop training at specified epoch")
parser.add_argument(
    "--max-update", "--mu", default=0, type=int, help="force stop training at specified update"
)
parser.add_argument("--max-tokens", type=int, default=4096)
parser.add_argument("--seed", default=1, type=int)
parser.add_argument("--save-dir", default="checkpoints", help="path to save checkpoints")
parser.add_argument(
    "--restore-file", default="checkpoint_last.pt", help="filename from which to load checkpoint"
)
args = parser.parse_args()
lr = float(args.lr.split(",")[0])
log(args)
log("num. model params: 39,469,056 (num. trained: 39,469,056)")

os.makedirs(args.save_dir, exist_ok=True)
last = os.path.join(args.save_dir, "checkpoint_last.pt")
restore = last if args.restore_file == "checkpoint_last.pt" else args.restore_file
state = {"epoch": 0, "loss": 11.0, "best": math.inf}
if os.path.exists(restore):
    with open(restore, "rb") as file:
        state = pickle.load(file)
    log(f"Loaded checkpoint {restore} (epoch {state['epoch'] + 1} @ {state['epoch'] * 1100} updates)")
else:
    log(f"No existing checkpoint found {restore}")

floor = 3.9 + 1.2 * math.log10(lr / 1e-4) ** 2
while state["epoch"] < (args.max_epoch or math.inf) and state["epoch"] * 1100 < (args.max_update or math.inf):
    epoch = state["epoch"] = state["epoch"] + 1
    log(f"begin training epoch {epoch}")
    time.sleep(0.2)
    loss = state["loss"] = floor + (state["loss"] - floor) * 0.55
    updates = epoch * 1100
    logging.getLogger("train_inner").info(
        f"epoch {epoch:03d}:    600 / 1100 loss={loss + 0.4:.3f}, nll_loss={loss - 0.8:.3f}, ppl={2 ** (loss - 0.8):.2f}, "
        f"wps=61234.5, num_updates={updates - 500}, lr={lr:g}, gnorm=1.204, wall={epoch}"
    )
    log('begin validation on "valid" subset')
    best = f" | best_loss {min(loss, state['best']):.3f}" if epoch > 1 else ""
    logging.getLogger("valid").info(
        f"epoch {epoch:03d} | valid on 'valid' subset | loss {loss:.3f} | nll_loss {loss - 1.3:.3f} | "
        f"ppl {2 ** (loss - 1.3):.2f} | wps 140211 | wpb 2835.3 | bsz 115.6 | num_updates {updates}{best}"
    )
    improved, state["best"] = loss < state["best"], min(loss, state["best"])
    path = os.path.join(args.save_dir, f"checkpoint{epoch}.pt")
    with open(path, "wb") as file:
        pickle.dump(state, file)
    shutil.copyfile(path, last)
    if improved:
        shutil.copyfile(path, os.path.join(args.save_dir, "checkpoint_best.pt"))
    log(
        f"Saved checkpoint {path} (epoch {epoch} @ {updates} updates, score {loss:.3f}) (writing took 0.01 seconds)"
    )
    logging.getLogger("train").info(
        f"epoch {epoch:03d} | loss {loss + 0.3:.3f} | nll_loss {loss - 0.9:.3f} | ppl {2 ** (loss - 0.9):.2f} | "
        f"wps 60321.2 | num_updates {updates} | lr {lr:g} | gnorm 1.187 | wall {epoch}"
    )
log("done training in 1.2 seconds")
