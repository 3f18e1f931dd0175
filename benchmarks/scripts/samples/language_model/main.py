import argparse
import math

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=20)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--dropout", type=float, default=0.2)
parser.add_argument("--tied", action="store_true")
parser.add_argument("--seed", type=int, default=1111)
parser.add_argument("--save", default="model.pt")
args = parser.parse_args()
model, best = toy.Model(args.lr, args.seed), math.inf
for epoch in range(1, args.epochs + 1):
    loss = model.epoch()
    print(
        f"| epoch {epoch:3d} |    10/   10 batches | lr {args.lr:02.2f} | loss {loss:5.2f} | ppl {math.exp(loss):8.2f}"
    )
    loss = 4 + model.loss()
    print(
        f"{'-' * 89}\n| end of epoch {epoch:3d} | time:  0.10s | valid loss {loss:5.2f} | valid ppl {math.exp(loss):8.2f}"
    )
    if loss < best:
        best = loss
        toy.save(model, args.save)
loss = toy.load(args.save).loss() + 4 - 10 * args.lr
print(f"{'=' * 89}\n| End of training | test loss {loss:5.2f} | test ppl {math.exp(loss):8.2f}")
