import lightning
import torch
import toy
from lightning.pytorch.cli import LightningCLI


class Regression(lightning.LightningModule):
    def __init__(self, lr: float = 1e-3):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        simulated = toy.Model(self.optimizers().param_groups[0]["lr"])
        simulated.steps = self.global_step
        self.log("val_loss", simulated.loss(), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.ones(10, 2))

    def val_dataloader(self):
        return torch.utils.data.DataLoader(torch.ones(2, 2))


LightningCLI(Regression)
