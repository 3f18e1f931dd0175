import argparse
import csv
import logging
import os
from datetime import datetime

import toy
import yaml

logging.basicConfig(level=logging.INFO, format="%(message)s")
first = argparse.ArgumentParser(add_help=False)
first.add_argument("-c", "--config", default="")
parser = argparse.ArgumentParser()
parser.add_argument("--model", default="resnet50")
parser.add_argument("--initial-checkpoint", default="")
parser.add_argument("--resume", default="")
parser.add_argument("--lr", type=float, default=None)
parser.add_argument("--lr-base", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=300)
parser.add_argument("--warmup-epochs", type=int, default=5)
parser.add_argument("--amp", action="store_true")
parser.add_argument("--seed", type=int, default=42)
parser.add_argument("--output", default="")
known, rest = first.parse_known_args()
if known.config:
    parser.set_defaults(**yaml.safe_load(open(known.config)))
args = parser.parse_args(rest)

model, start = toy.Model(args.lr or args.lr_base, args.seed), 0
if args.resume:
    start, model.steps = toy.load(args.resume)
folder = os.path.join(args.output or "./output/train", f"{datetime.now():%Y%m%d-%H%M%S}-{args.model}-224")
os.makedirs(folder, exist_ok=True)
yaml.safe_dump(vars(args), open(os.path.join(folder, "args.yaml"), "w"))
for epoch in range(start, args.epochs):
    loss = model.epoch()
    logging.info(f"Train: {epoch} [   9/10 (100%)]  Loss: {loss:#.3g} ({loss:#.3g})  LR: {model.lr:.3e}")
    top1 = 100 * model.accuracy()
    for batch, mean in enumerate([top1 + 200 * model.lr, top1]):
        logging.info(
            f"Test: [{batch:>4d}/1]  Loss:   0.912 ({model.loss():>6.3f})  Acc@1:  75.000 ({mean:>7.3f})"
        )
    row = {"epoch": epoch, "train_loss": loss, "eval_loss": model.loss(), "eval_top1": top1, "lr": model.lr}
    with open(os.path.join(folder, "summary.csv"), "a") as file:
        writer = csv.DictWriter(file, row)
        if epoch == start:
            writer.writeheader()
        writer.writerow(row)
    temporary, last = (os.path.join(folder, f"{name}.pth.tar") for name in ("tmp", "last"))
    toy.save((epoch + 1, model.steps), temporary)
    os.replace(temporary, last)
    os.link(last, os.path.join(folder, f"checkpoint-{epoch}.pth.tar"))
    logging.info(f"Current checkpoints:\n ('{folder}/checkpoint-{epoch}.pth.tar', {top1})\n")
logging.info(f"*** Best metric: {top1} (epoch {epoch})")
