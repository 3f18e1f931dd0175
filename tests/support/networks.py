"""Users' own models for the trainer's tests. Variables make them misbehave at a chosen training step."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn


class Scripted(nn.Sequential):
    """SCRIPT is `rank:pass:action`, several joined by commas; `*` stands for every pass."""

    passes = 0

    def forward(self, images):
        logits = super().forward(images)
        if self.training:
            self.passes += 1
            for line in filter(None, os.environ.get("SCRIPT", "").split(",")):
                rank, when, action = line.split(":", 2)
                if rank == os.environ.get("RANK", "0") and when in ("*", str(self.passes)):
                    logits = _act(action, logits)
        elif "WHILE_VALIDATING" in os.environ:
            Path(os.environ["WHILE_VALIDATING"]).touch()
            time.sleep(0.5)
        return logits


def _act(action, logits):
    verb, _, argument = action.partition("=")
    if verb == "nan":
        return logits * torch.nan
    if verb == "touch":
        Path(argument).touch()
        time.sleep(0.25)  # longer than the trainer goes without looking for its stop file
    elif verb == "await":
        while not Path(argument).exists():
            time.sleep(0.02)
    elif verb == "sleep":
        time.sleep(float(argument))
    else:
        os.kill(os.getpid(), getattr(signal, verb))
    return logits


def plain(num_classes):
    """No batch statistics and no dropout, so the split of a batch cannot matter."""
    return Scripted(
        nn.Conv2d(3, 8, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(6), nn.Flatten(), nn.Linear(288, num_classes)
    )


def noisy(num_classes):
    """Batch statistics and dropout, which an exact resume has to get right."""
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(6), nn.Flatten()]
    return Scripted(*layers, nn.Dropout(0.2), nn.Linear(288, num_classes))


def three_classes():
    return plain(3)


def partly_unused(num_classes):
    model = plain(num_classes)
    model.spare = nn.Parameter(torch.ones(3))
    model[0].bias.requires_grad = False
    return model


class Synchronising(nn.Sequential):
    def forward(self, images):
        return super().forward(images - images.mean().item())  # no CUDA graph can hold this


def synchronising(num_classes):
    return Synchronising(*noisy(num_classes))
