import argparse
import os

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--epochs", type=int, default=100)
parser.add_argument("--out-dir", required=True)
args = parser.parse_args()
print("Reading", os.environ["CORPUS"])
model, last = toy.Model(args.lr), os.path.join(args.out_dir, "last.pt")
model.steps = toy.load(last) if os.path.exists(last) else 0
for epoch in range(model.steps // 10, args.epochs):
    print(
        f"Epoch {epoch + 1:02d}/{args.epochs} | Train Loss: {model.epoch():.4f} | Val Loss: {model.loss():.4f}"
    )
    toy.save(model.steps, last)
