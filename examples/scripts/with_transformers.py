"""The Hugging Face Trainer, with tune's callback."""

import torch
import toy
from transformers import HfArgumentParser, Trainer, TrainingArguments

from tuner.client.transformers import TuneCallback


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = toy.network()

    def forward(self, inputs, labels):
        return {"loss": toy.loss(self.network, inputs, labels)}


def examples(seed):
    return [{"inputs": inputs, "labels": target} for inputs, target in toy.data(32, seed)]


if __name__ == "__main__":
    [args] = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    trainer = Trainer(
        Regression(), args, train_dataset=examples(1), eval_dataset=examples(2), callbacks=[TuneCallback()]
    )
    trainer.train()
    trainer.save_model()
