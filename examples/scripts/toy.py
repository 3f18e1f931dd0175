"""A regression small enough for a laptop, shared by the scripts in this folder."""

import time

import torch

SECONDS_PER_BATCH = 0.1  # stands for the work of a real model


def data(count, seed):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return torch.utils.data.TensorDataset(inputs, inputs @ torch.tensor([1.0, -2.0, 3.0, 0.5]))


def loader(seed):
    return torch.utils.data.DataLoader(data(32, seed), batch_size=8)


def network(bias=True):
    torch.manual_seed(0)
    return torch.nn.Linear(4, 1, bias=bias)


def loss(model, inputs, targets):
    time.sleep(SECONDS_PER_BATCH * model.training)
    return torch.nn.functional.mse_loss(model(inputs).squeeze(1), targets)


def train_one_epoch(model, optimizer):
    model.train()
    for batch in loader(seed=1):
        optimizer.zero_grad()
        loss(model, *batch).backward()
        optimizer.step()


def validate(model):
    with torch.no_grad():
        return loss(model.eval(), *data(32, seed=2).tensors).item()
