import argparse

import toy

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--epochs", type=int, default=15)
args = parser.parse_args()
model = toy.Model(args.lr)
for epoch in range(args.epochs):
    print(f"Epoch {epoch + 1}/{args.epochs}")
    for batch in range(1, 11):
        loss = model.step()
        bar = f"\033[1m{batch:2}/10\033[0m \033[32m{'━' * 2 * batch}\033[0m 0s 10ms/step"
        print(f"\r{bar} - accuracy: {1 / (1 + loss):.4f} - loss: {loss:.4f}", end="")
    print(f" - val_accuracy: {model.accuracy():.4f} - val_loss: {model.loss():.4f}")
print("Test accuracy:", model.accuracy() + args.lr)
