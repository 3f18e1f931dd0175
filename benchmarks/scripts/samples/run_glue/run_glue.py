from dataclasses import dataclass

import torch
import toy
from transformers import HfArgumentParser, Trainer, TrainingArguments


@dataclass
class DataArguments:
    task_name: str = "cola"
    pad_to_max_length: bool = True


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(2, 2)

    def forward(self, inputs, labels):
        logits = self.head(inputs)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def compute_metrics(_):
    simulated = toy.Model(trainer.optimizer.param_groups[0]["initial_lr"], training.seed)
    simulated.steps = trainer.state.global_step
    return {"accuracy": simulated.accuracy()}


data, training = HfArgumentParser((DataArguments, TrainingArguments)).parse_args_into_dataclasses()
torch.manual_seed(training.seed)
rows = [{"inputs": torch.randn(2), "labels": index % 2} for index in range(80)]
trainer = Trainer(
    Classifier(), training, train_dataset=rows, eval_dataset=rows[:16], compute_metrics=compute_metrics
)
if training.do_train:
    result = trainer.train(resume_from_checkpoint=training.resume_from_checkpoint)
    trainer.save_model()
    trainer.log_metrics("train", result.metrics)
    trainer.save_metrics("train", result.metrics)
    trainer.save_state()
if training.do_eval:
    metrics = trainer.evaluate()
    trainer.log_metrics("eval", metrics)
    trainer.save_metrics("eval", metrics)
