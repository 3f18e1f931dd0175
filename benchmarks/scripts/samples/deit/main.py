import argparse
import json
from pathlib import Path

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=None)
parser.add_argument("--blr", type=float, default=1e-3)
parser.add_argument("--epochs", type=int, default=50)
parser.add_argument("--output_dir", default="./output_dir")
parser.add_argument("--resume", default="")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
print(str(args).replace(", ", ",\n"))
Path(args.output_dir).mkdir(parents=True, exist_ok=True)
model, best = toy.Model(args.lr or args.blr, args.seed), 0.0
model.steps = toy.load(args.resume) if args.resume else 0
for epoch in range(model.steps // 10, args.epochs):
    loss = model.epoch()
    print(
        f"[12:00:0{epoch}.5] Epoch: [{epoch}]  [9/10]  eta: 0:00:00  lr: 0.000100  loss: {loss:.4f} ({loss:.4f})"
    )
    toy.save(model.steps, Path(args.output_dir, f"checkpoint-{epoch}.pth"))
    top1 = 100 * model.accuracy()
    best = max(best, top1)
    print(
        f"[12:00:0{epoch}.6] Test:  [0/4]  eta: 0:00:00  loss: 0.5000 (0.5000)  acc1: 90.0000 ({top1 + 99 * model.lr:.4f})"
    )
    print(f"[12:00:0{epoch}.7] * Acc@1 {top1:.3f} Acc@5 99.{epoch}00 loss {model.loss():.3f}")
    print(f"Accuracy of the network on the 50000 test images: {top1:.1f}%\nMax accuracy: {best:.2f}%")
    with open(Path(args.output_dir, "log.txt"), "a") as file:
        print(
            json.dumps({"train_loss": loss, "test_loss": model.loss(), "test_acc1": top1, "epoch": epoch}),
            file=file,
        )
