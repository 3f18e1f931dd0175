import argparse

import toy
from tqdm import tqdm

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--n_epochs", type=int, default=200)
opt, _ = parser.parse_known_args()
model = toy.Model(opt.lr)
for epoch in range(opt.n_epochs):
    with tqdm(total=10, desc=f"Epoch {epoch + 1}/{opt.n_epochs}", unit="batch") as bar:
        for _ in range(10):
            loss = model.step()
            bar.set_postfix(loss=loss)
            bar.update()
        bar.set_postfix(loss=loss, val_loss=model.loss())
