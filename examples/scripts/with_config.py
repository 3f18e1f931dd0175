"""A script that takes all its settings from a YAML file, and logs JSON lines."""

import json
import sys
from pathlib import Path

import torch
import toy
import yaml

config = yaml.safe_load(Path(sys.argv[1]).read_text())
model = toy.network(config["model"]["bias"])
optimizer = torch.optim.SGD(model.parameters(), **config["optim"])
for epoch in range(config["epochs"]):
    toy.train_one_epoch(model, optimizer)
    with Path("log.jsonl").open("a") as log:
        print(json.dumps({"epoch": epoch, "val": {"loss": toy.validate(model)}}), file=log)
