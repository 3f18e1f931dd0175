import argparse
import os

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--total_epochs", type=int, default=50)
parser.add_argument("--lr", type=float, default=1e-3)
args = parser.parse_args()
rank, model = int(os.environ["RANK"]), toy.Model(args.lr)
assert os.environ["WORLD_SIZE"] == "2"
model.steps = toy.load("snapshot.pt") if os.path.exists("snapshot.pt") else 0
for epoch in range(model.steps // 10, args.total_epochs):
    print(f"[GPU{rank}] Epoch {epoch} | Batchsize: 32 | Loss: {model.epoch():.4f}\n", end="")
    if rank == 0:
        print(f"Epoch {epoch} | Validation loss: {model.loss():.4f}\n", end="")
        toy.save(model.steps, "snapshot.pt")
