import argparse

import toy


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=14)
    parser.add_argument("--lr", type=float, default=1.0)
    parser.add_argument("--no-accel", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--save-model", action="store_true")
    args = parser.parse_args()
    model = toy.Model(args.lr, args.seed)
    for epoch in range(1, args.epochs + 1):
        for batch in range(10):
            print(f"Train Epoch: {epoch} [{batch * 6000}/60000 ({batch * 10}%)]\tLoss: {model.step():.6f}")
        right = round(10000 * model.accuracy())
        print(f"\nTest set: Average loss: {model.loss():.4f}, Accuracy: {right}/10000 ({right / 100:.0f}%)\n")
    if args.save_model:
        toy.save(model, "mnist_cnn.pt")


main()
