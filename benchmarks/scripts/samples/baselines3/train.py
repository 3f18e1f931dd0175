import argparse

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--learning-rate", type=float, default=3e-4)
parser.add_argument("-n", "--n-timesteps", type=int, default=10**6)
parser.add_argument("--seed", type=int, default=-1)
args = parser.parse_args()
model = toy.Model(args.learning_rate, args.seed)
for iteration in range(1, args.n_timesteps // 2048 + 1):
    loss = model.epoch()
    rows = {
        "rollout/": "",
        "   ep_len_mean": 21.5 + iteration,
        "   ep_rew_mean": f"{500 * model.accuracy():.3g}",
    }
    rows |= {"time/": "", "   fps": 1523, "   iterations": iteration, "   total_timesteps": 2048 * iteration}
    rows |= {"train/": "", "   loss": f"{loss:.3g}", "   n_updates": 10 * iteration} if iteration > 1 else {}
    print("-" * 35, *(f"| {name:<20} | {value:<8} |" for name, value in rows.items()), "-" * 35, sep="\n")
