import logging
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import toy

log = logging.getLogger(__name__)


@hydra.main(version_base="1.3", config_path="../configs", config_name="train.yaml")
def main(cfg):
    print(OmegaConf.to_yaml(cfg))
    folder = Path(HydraConfig.get().runtime.output_dir, "checkpoints")
    folder.mkdir()
    model = toy.Model(cfg.model.optimizer.lr, cfg.trainer.seed)
    model.steps = toy.load(cfg.ckpt_path) if cfg.ckpt_path else 0
    for epoch in range(model.steps // 10, cfg.trainer.max_epochs):
        loss = model.epoch()
        log.info(
            f"Epoch {epoch}: train/loss={loss:.4f} val/loss={model.loss():.4f} val/acc={model.accuracy():.4f}"
        )
        toy.save(model.steps, folder / "last.ckpt")
    log.info(f"test/acc={model.accuracy() + model.lr:.4f}")


main()
