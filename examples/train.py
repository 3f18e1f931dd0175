"""A plain PyTorch script that `tune` can search, pause and continue. It learns to tell two spirals apart.

From this folder: tune submit spirals --wait
By hand:          python train.py --lr 0.01
"""

import argparse
import json
import os
from pathlib import Path

import torch
from torch import nn


def spirals(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 2
    radius = 0.2 + 1.8 * torch.rand(count, generator=generator)
    angle = torch.pi * (1.5 * radius + labels)
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.08 * torch.randn(count, 2, generator=generator), labels


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    # All that tune adds is these three paths. By hand, none of them is set.
    metrics_file = os.environ.get("TUNE_METRICS")
    checkpoint_dir = os.environ.get("TUNE_CHECKPOINT_DIR")
    stop_file = os.environ.get("TUNE_STOP_FILE")

    torch.manual_seed(options.seed)
    width = options.width
    model = nn.Sequential(
        nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=options.lr)
    (points, labels), (val_points, val_labels) = spirals(2048, seed=1), spirals(1024, seed=2)

    done = 0
    checkpoint = Path(checkpoint_dir, "last.pt") if checkpoint_dir else None
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epoch"]

    for epoch in range(done + 1, options.epochs + 1):
        # The order depends on the epoch alone, so a continued run equals an undisturbed one.
        torch.manual_seed(options.seed * 100_000 + epoch)
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points[batch]), labels[batch]).backward()
            optimizer.step()

        with torch.no_grad():
            scores = model(val_points)
        row = {
            "epoch": epoch,
            "val_loss": nn.functional.cross_entropy(scores, val_labels).item(),
            "val_top1": 100 * (scores.argmax(dim=1) == val_labels).float().mean().item(),
        }
        print(json.dumps(row), flush=True)

        # Report first, then save: a kill in between repeats an epoch instead of leaving a gap.
        if metrics_file:
            with Path(metrics_file).open("a") as file:
                file.write(json.dumps(row) + "\n")
        if checkpoint:
            unfinished = checkpoint.with_name(".tmp-last.pt")
            torch.save(
                {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, unfinished
            )
            unfinished.replace(checkpoint)
        if stop_file and Path(stop_file).exists():
            return


if __name__ == "__main__":
    main()
