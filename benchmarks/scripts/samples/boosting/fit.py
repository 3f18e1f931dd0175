import argparse

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--learning_rate", type=float, default=0.1)
parser.add_argument("--n_estimators", type=int, default=40)
parser.add_argument("--random_state", type=int, default=0)
args = parser.parse_args()
model = toy.Model(args.learning_rate, args.random_state)
losses = [model.step() for _ in range(args.n_estimators)]
print(f"Training accuracy: {1 / (1 + losses[-1]):.4f}\nValidation accuracy: {model.accuracy():.4f}")
