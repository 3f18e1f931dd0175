import argparse

import toy
import wandb

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--epochs", type=int, default=10)
wandb.init(project="sample", config=parser.parse_args())
model = toy.Model(wandb.config.lr)
for epoch in range(wandb.config.epochs):
    wandb.log({"train/loss": model.epoch()})
    wandb.log({"val/loss": model.loss(), "epoch": epoch})
wandb.finish()
