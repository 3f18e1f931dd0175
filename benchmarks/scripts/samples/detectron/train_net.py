import argparse
import os

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--resume", action="store_true")
parser.add_argument("--num-gpus", type=int, default=1)
parser.add_argument("opts", nargs=argparse.REMAINDER)
args = parser.parse_args()
cfg = {"SOLVER.BASE_LR": 0.001, "SOLVER.MAX_ITER": 40000}
assert len(args.opts) % 2 == 0, "Override list has odd length"
for key, text in zip(args.opts[::2], args.opts[1::2]):
    cfg[key] = type(cfg[key])(text)
os.makedirs("output", exist_ok=True)
model = toy.Model(cfg["SOLVER.BASE_LR"])
if args.resume:
    model.steps = toy.load(open("output/last_checkpoint").read())
while model.steps < cfg["SOLVER.MAX_ITER"]:
    loss = model.epoch()
    print(
        f"[03/14 10:15:26 d2.utils.events]:  iter: {model.steps - 1}  total_loss: {loss:.4g}  val_loss: {model.loss():.4g}"
    )
    toy.save(model.steps, name := f"output/model_{model.steps - 1:07d}.pth")
    with open("output/last_checkpoint", "w") as file:
        file.write(name)
