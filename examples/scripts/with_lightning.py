"""LightningCLI with its CSV logger and its default checkpoints."""

import lightning
import torch
import toy
from lightning.pytorch.cli import LightningCLI


class Regression(lightning.LightningModule):
    def __init__(self, lr: float = 0.01, bias: bool = True):
        super().__init__()
        self.lr = lr
        self.network = toy.network(bias)

    def training_step(self, batch):
        return toy.loss(self.network, *batch)

    def validation_step(self, batch):
        self.log("val_loss", toy.loss(self.network, *batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr, momentum=0.5)

    def train_dataloader(self):
        return toy.loader(seed=1)

    def val_dataloader(self):
        return toy.loader(seed=2)


if __name__ == "__main__":
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": "."}}
    LightningCLI(Regression, seed_everything_default=0, trainer_defaults={"logger": logger})
