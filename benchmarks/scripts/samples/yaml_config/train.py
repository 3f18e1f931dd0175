import argparse
import os

import toy
import yaml

parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
config = yaml.safe_load(open(parser.parse_args().config))
model = toy.Model(config["optimizer"]["lr"], config["training"]["seed"])
os.makedirs(config["save_dir"], exist_ok=True)
with open(os.path.join(config["save_dir"], "history.csv"), "w") as log:
    print("epoch,loss,val_loss", file=log)
    for epoch in range(config["training"]["epochs"]):
        print(epoch, model.epoch(), model.loss(), sep=",", file=log, flush=True)
