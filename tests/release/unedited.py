"""A user's script that knows nothing of tune: it prints its loss, overwrites one save, and takes --resume."""

import argparse
import json
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--width", type=int, default=1)
parser.add_argument("--epochs", type=int)
parser.add_argument("--resume")
args = parser.parse_args()

start, loss = 0, 4.0
if args.resume:
    with open(args.resume) as file:  # noqa: PTH123
        start, loss = json.load(file)
for epoch in range(start, args.epochs):
    time.sleep(float(os.environ.get("PACE", 0)))
    loss = loss / 2 + abs(args.lr - 0.3) / args.width
    print(f"Epoch [{epoch}/{args.epochs}] from {start}: val loss {loss:.6f}", flush=True)
    with open("state.json", "w") as file:  # noqa: PTH123
        json.dump([epoch + 1, loss], file)
