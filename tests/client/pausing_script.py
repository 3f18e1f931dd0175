"""Trains with a library's callback, undisturbed and with pauses, and prints how each training ended.

Each attempt is a fork, so that the library is imported only once.
"""

import json
import os
import sys
import traceback
from pathlib import Path

import torch


def samples(count, seed):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return [{"inputs": row, "labels": row @ torch.tensor([1.0, -2.0, 3.0, 0.5])} for row in inputs]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 1))


def loss(model, inputs, labels):
    return torch.nn.functional.mse_loss(model(inputs).squeeze(1), labels)


def ask_to_stop(step, pauses):
    if step in pauses:
        Path(os.environ["TUNE_STOP_FILE"]).touch()


def with_lightning(variant, pauses):
    class Module(lightning.LightningModule):
        def __init__(self, folder):
            super().__init__()
            self.save_hyperparameters()
            self.network, self.automatic_optimization = network(), variant != "by_hand"

        def training_step(self, batch):
            value = loss(self.network, **batch)
            if variant == "by_hand":
                self.optimizers().zero_grad()
                self.manual_backward(value)
                self.optimizers().step()
            ask_to_stop(self.global_step, pauses)
            return value

        def validation_step(self, batch):
            self.log("val_loss", loss(self.network, **batch))

        def on_train_epoch_end(self):
            if variant == "by_hand":
                self.lr_schedulers().step()
            self.log("distance", abs(self.current_epoch - 1.0))

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.05, momentum=0.5)
            schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
            if variant == "plateau":
                schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, factor=0.5)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "monitor": "distance"}}

    model, callbacks = Module(Path("data")), lightning.pytorch.callbacks
    for epochs in (2, 4) if variant == "two_fits" else (8,):
        best = callbacks.ModelCheckpoint(monitor="distance")
        trainer = lightning.Trainer(
            max_epochs=epochs,
            accelerator="cpu",
            logger=lightning.pytorch.loggers.CSVLogger("."),
            enable_progress_bar=False,
            callbacks=[TuneCallback(), best, callbacks.EarlyStopping("distance", patience=4)],
        )
        loaders = [torch.utils.data.DataLoader(samples(32, seed), 8, shuffle=seed == 1) for seed in (1, 2)]
        trainer.fit(model, *loaders)
    return model, trainer.optimizers[0], best.best_model_path


def with_transformers(variant, pauses):
    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, inputs, labels):
            return {"loss": loss(self.network, inputs, labels)}

    class Pauses(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            ask_to_stop(state.global_step, pauses)

    sys.modules[TuneCallback.__module__].SECONDS_BETWEEN_LOOKS = 0
    arguments = transformers.TrainingArguments(
        "out",
        num_train_epochs=8,
        learning_rate=0.07,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        save_only_model=variant == "only_model",
        eval_on_start=variant == "early_stopping",
        metric_for_best_model="loss",
        greater_is_better=True,  # so that an early epoch is the best
        use_cpu=True,
        disable_tqdm=True,
        report_to=[],
    )
    stopping = [transformers.EarlyStoppingCallback(4)] * (variant == "early_stopping")
    trainer = transformers.Trainer(
        Module(),
        arguments,
        train_dataset=samples(32, 1),
        eval_dataset=samples(32, 2),
        callbacks=[Pauses(), TuneCallback(), *stopping],
    )
    trainer.train()
    return trainer.model, trainer.optimizer, trainer.state.best_model_checkpoint


def attempt(train, variant, pauses):
    status = 0
    try:
        model, optimizer, best = train(variant, pauses)
        weights = [value for tensor in model.parameters() for value in tensor.flatten().tolist()]
        ending = {"weights": weights, "rate": optimizer.param_groups[0]["lr"], "best": Path(best).name}
        Path("ending.json").write_text(json.dumps(ending | {"has_best": Path(best).exists()}))
    except SystemExit:
        pass
    except BaseException:
        traceback.print_exc()
        status = 1
    os._exit(status)


def trial(train, variant, pauses):
    folder = top / f"{variant}-{len(pauses)}"
    (folder / "checkpoints").mkdir(parents=True)
    os.chdir(folder)
    names = {"METRICS": "metrics", "STOP_FILE": "stop", "CHECKPOINT_DIR": "checkpoints", "OUTPUT_DIR": "out"}
    os.environ.update({f"TUNE_{key}": str(folder / name) for key, name in names.items()})
    attempts = 0
    while not Path("ending.json").exists() and attempts < 6:
        Path("stop").unlink(missing_ok=True)
        if not os.fork():
            attempt(train, variant, pauses[attempts : attempts + 1])
        assert os.wait()[1] == 0
        attempts += 1
    rows = map(json.loads, Path("metrics").read_text().splitlines())
    wanted = ("val_loss", "distance", "eval_loss")
    reports = [[row["epoch"], key, row[key]] for row in rows for key in wanted if key in row]
    return json.loads(Path("ending.json").read_text()) | {"reports": reports, "attempts": attempts}


if __name__ == "__main__":
    library, *variants = sys.argv[1:]
    if library == "lightning":
        import lightning

        from tuner.client.lightning import TuneCallback
    else:
        import transformers

        from tuner.client.transformers import TuneCallback
    top, train = Path.cwd(), globals()[f"with_{library}"]
    results = {each: [trial(train, each, pauses) for pauses in ([], [6, 12])] for each in variants}
    (top / "results.json").write_text(json.dumps(results))
