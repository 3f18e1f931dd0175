import argparse
import os
import shutil

import toy

parser = argparse.ArgumentParser()
parser.add_argument("data", nargs="?", default="imagenet")
parser.add_argument("-a", "--arch", default="resnet50")
parser.add_argument("--epochs", default=90, type=int)
parser.add_argument("--start-epoch", default=0, type=int)
parser.add_argument("--lr", "--learning-rate", default=0.1, type=float, dest="lr")
parser.add_argument("--momentum", default=0.9, type=float)
parser.add_argument("--wd", "--weight-decay", default=1e-4, type=float, dest="weight_decay")
parser.add_argument("--resume", default="")
parser.add_argument("--seed", default=None, type=int)


def show(prefix, batch, loss, top1):
    """`top1`: of each batch so far."""
    mean = sum(top1) / len(top1)
    meters = f"Loss {loss:.4e} ({loss:.4e})\tAcc@1 {top1[-1]:6.2f} ({mean:6.2f})\tAcc@5  99.00 ( 98.50)"
    print(f"{prefix}[{batch + 1:3d}/100]\tTime  0.012 ( 0.014)\t{meters}")


def main():
    args = parser.parse_args()
    print(f"=> creating model '{args.arch}' for {os.listdir(args.data)}")
    model, best = toy.Model(args.lr, args.seed), 0
    if args.resume:
        state = toy.load(args.resume)
        args.start_epoch, model.steps, best = state["epoch"], state["steps"], state["best"]
        print(f"=> loaded checkpoint '{args.resume}' (epoch {state['epoch']})")
    for epoch in range(args.start_epoch, args.epochs):
        for batch in range(10):
            loss = model.step()
            show(f"Epoch: [{epoch}]", batch, loss, [100 / (1 + loss)])
        top1, luck = 100 * model.accuracy(), 200 * args.lr
        show("Test: ", 0, model.loss(), [top1 + luck])
        show("Test: ", 10, model.loss(), [top1 + luck, top1 - luck / 2])
        print(f" *   Acc@1 {top1:.3f} Acc@5 {top1 / 10 + 90:.3f}")
        toy.save({"epoch": epoch + 1, "steps": model.steps, "best": max(best, top1)}, "checkpoint.pth.tar")
        if top1 > best:
            best = top1
            shutil.copyfile("checkpoint.pth.tar", "model_best.pth.tar")


main()
