"""In the style of Spinning Up's PPO: a boxed table an epoch, progress.txt, no resuming. The curve is simulated."""

import argparse
import json
import math
import os
import pickle
import random
import time

parser = argparse.ArgumentParser()
parser.add_argument("--env", type=str, default="CartPole-v1")
parser.add_argument("--hid", type=int, default=64)
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--pi_lr", type=float, default=3e-4)
parser.add_argument("--seed", "-s", type=int, default=0)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--exp_name", type=str, default="ppo")
args = parser.parse_args()

random.seed(args.seed)
output_dir = os.path.join("data", args.exp_name, f"{args.exp_name}_s{args.seed}")
if os.path.exists(output_dir):
    print(f"Warning: Log dir {output_dir} already exists! Storing info there anyway.")
os.makedirs(os.path.join(output_dir, "pyt_save"), exist_ok=True)
print(f"\x1b[32;1mLogging data to {output_dir}/progress.txt\x1b[0m")
print("\x1b[36;1mSaving config:\n\x1b[0m")
config = json.dumps(vars(args), separators=(",", ":\t"), indent=4, sort_keys=True)
print(config)
with open(os.path.join(output_dir, "config.json"), "w") as out:
    out.write(config)
print("\x1b[32;1m\nNumber of parameters: \t pi: 4610, \t v: 4545\n\x1b[0m")

ceiling = 480 * math.exp(-0.6 * math.log10(args.pi_lr / 1e-3) ** 2)
start = time.time()
with open(os.path.join(output_dir, "progress.txt"), "w") as progress:
    for epoch in range(args.epochs):
        time.sleep(0.2)
        returned = 20 + ceiling * (1 - math.exp(-0.4 * epoch)) + random.gauss(0, 2)
        if args.pi_lr > 3e-3:
            print(f"Early stopping at step {random.randint(2, 9)} due to reaching max kl.")
        row = {
            "Epoch": epoch,
            "AverageEpRet": returned,
            "StdEpRet": returned * 0.3,
            "MaxEpRet": min(500, returned * 2),
            "MinEpRet": 9 + epoch,
            "EpLen": returned,
            "AverageVVals": returned * 0.2,
            "TotalEnvInteracts": (epoch + 1) * args.steps,
            "LossPi": random.gauss(0, 1e-7),
            "LossV": 200 + returned * 1.5,
            "Entropy": 0.69 - 0.02 * epoch,
            "KL": args.pi_lr * 8,
            "ClipFrac": 0.1,
            "Time": time.time() - start,
        }
        print("-" * 39)
        for key, value in row.items():
            print(f"| {key:>17} | {value:>15.3g} |")
        print("-" * 39, flush=True)
        if epoch == 0:
            progress.write("\t".join(row) + "\n")
        progress.write("\t".join(map(str, row.values())) + "\n")
        progress.flush()
        if epoch % 10 == 0 or epoch == args.epochs - 1:
            with open(os.path.join(output_dir, "pyt_save", "model.pt"), "wb") as out:
                pickle.dump(returned, out)
