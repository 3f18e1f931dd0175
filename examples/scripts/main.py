"""Plain PyTorch with argparse. It prints its results, and takes --resume."""

import argparse

import torch
import toy

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--epochs", type=int, default=9)
parser.add_argument("--nesterov", action="store_true")
parser.add_argument("--resume", metavar="PATH")
args = parser.parse_args()

model = toy.network()
optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.5, nesterov=args.nesterov)
start = 0
if args.resume:
    state = torch.load(args.resume)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    start = state["epoch"]

for epoch in range(start, args.epochs):
    toy.train_one_epoch(model, optimizer)
    print(f"Epoch [{epoch}/{args.epochs}]  val loss {toy.validate(model):.5f}")
    state = {"epoch": epoch + 1, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, "checkpoint.pth.tar")
