"""In the style of MAE's fine-tuning: smoothed meters, log.txt of JSON lines, --resume PATH. The curve is simulated."""

import argparse
import builtins
import datetime
import json
import math
import os
import pickle
import time
from pathlib import Path

parser = argparse.ArgumentParser("MAE fine-tuning for image classification", add_help=False)
parser.add_argument("--batch_size", default=64, type=int)
parser.add_argument("--epochs", default=50, type=int)
parser.add_argument("--model", default="vit_large_patch16", type=str)
parser.add_argument("--weight_decay", type=float, default=0.05)
parser.add_argument("--lr", type=float, default=None, help="learning rate (absolute lr)")
parser.add_argument("--blr", type=float, default=1e-3, help="base learning rate: lr = blr * batch size / 256")
parser.add_argument("--layer_decay", type=float, default=0.75)
parser.add_argument("--output_dir", default="./output_dir", help="path where to save, empty for no saving")
parser.add_argument("--seed", default=0, type=int)
parser.add_argument("--resume", default="", help="resume from checkpoint")
parser.add_argument("--start_epoch", default=0, type=int, metavar="N")
args = parser.parse_args()
Path(args.output_dir).mkdir(parents=True, exist_ok=True)


def print(*words):
    builtins.print(f"[{datetime.datetime.now().time()}]", *words)


print("Not using distributed mode")
print(str(args).replace(", ", ",\n"))
if args.lr is None:
    args.lr = args.blr * args.batch_size / 256
print("number of params (M): 86.57")
print(f"base lr: {args.lr * 256 / args.batch_size:.2e}")
print(f"actual lr: {args.lr:.2e}")
if args.resume:
    args.start_epoch = pickle.loads(Path(args.resume).read_bytes())["epoch"] + 1
    print(f"Resume checkpoint {args.resume}")

print(f"Start training for {args.epochs} epochs")
quality = math.exp(-0.2 * math.log10(args.lr * 256 / args.batch_size / 5e-3) ** 2)
max_accuracy = 0.0
for epoch in range(args.start_epoch, args.epochs):
    learnt = quality * (1 - math.exp(-0.5 * (epoch + 1)))
    loss, acc1, acc5 = 6.9 - 4 * learnt, 83 * learnt, 96 * learnt**0.5
    lr = args.lr * 0.5 * (1 + math.cos(math.pi * epoch / args.epochs))
    for step in (0, 20, 39):
        time.sleep(0.07)
        print(
            f"Epoch: [{epoch}]  [{step:2}/40]  eta: 0:00:00  lr: {lr:.6f}  loss: {loss + 0.1:.4f} ({loss:.4f})  time: 0.0051"
        )
    print(f"Averaged stats: lr: {lr:.6f}  loss: {loss + 0.1:.4f} ({loss:.4f})")
    Path(args.output_dir, f"checkpoint-{epoch}.pth").write_bytes(pickle.dumps({"epoch": epoch}))
    print(
        f"Test:  [0/4]  eta: 0:00:00  loss: {loss - 2.2:.4f} ({loss - 2.2:.4f})  acc1: 90.6250 (90.6250)  time: 0.0040"
    )
    print(f"* Acc@1 {acc1:.3f} Acc@5 {acc5:.3f} loss {loss - 2:.3f}")
    print(f"Accuracy of the network on the 50000 test images: {acc1:.1f}%")
    max_accuracy = max(max_accuracy, acc1)
    print(f"Max accuracy: {max_accuracy:.2f}%")
    stats = {"train_lr": lr, "train_loss": loss, "test_loss": loss - 2, "test_acc1": acc1, "test_acc5": acc5}
    with open(os.path.join(args.output_dir, "log.txt"), mode="a", encoding="utf-8") as file:
        file.write(json.dumps(stats | {"epoch": epoch, "n_parameters": 86567656}) + "\n")
print("Training time 0:00:01")
