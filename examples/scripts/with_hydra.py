"""Hydra, logging to TensorBoard in the dated folder that Hydra makes for each run."""

import hydra
import torch
import toy
from hydra.core.hydra_config import HydraConfig
from torch.utils.tensorboard import SummaryWriter


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    folder = HydraConfig.get().runtime.output_dir
    model = toy.network(cfg.model.bias)
    optimizer = torch.optim.SGD(model.parameters(), **cfg.optim)
    done = 0
    if cfg.resume:
        state = torch.load(cfg.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["epoch"]

    with SummaryWriter(folder) as writer:
        for epoch in range(done + 1, cfg.epochs + 1):
            toy.train_one_epoch(model, optimizer)
            state = {"epoch": epoch, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, f"{folder}/epoch={epoch}.pt")
            writer.add_scalar("val/loss", toy.validate(model), epoch)


if __name__ == "__main__":
    main()
