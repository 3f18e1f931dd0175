"""In the style of Detectron2: a YAML file, `KEY value` overrides, metrics.json, --resume. The curve is simulated."""

import argparse
import ast
import json
import logging
import math
import os
import pickle
import sys
import time

import yaml

parser = argparse.ArgumentParser()
parser.add_argument("--config-file", default="", metavar="FILE", help="path to config file")
parser.add_argument("--resume", action="store_true", help="continue from the checkpoint directory")
parser.add_argument("--eval-only", action="store_true", help="perform evaluation only")
parser.add_argument("--num-gpus", type=int, default=1, help="number of gpus per machine")
parser.add_argument(
    "opts", default=None, nargs=argparse.REMAINDER, help="PATH.KEY value pairs that change the config"
)
args = parser.parse_args()
print("Command Line Args:", args)

with open(args.config_file) as file:
    cfg = yaml.safe_load(file)
assert len(args.opts) % 2 == 0, f"Override list has odd length: {args.opts}; it must be a list of pairs"
for key, text in zip(args.opts[::2], args.opts[1::2], strict=True):
    *parents, leaf = key.split(".")
    node = cfg
    for parent in parents:
        assert parent in node, f"Non-existent key: {key}"
        node = node[parent]
    assert leaf in node, f"Non-existent key: {key}"
    node[leaf] = text if isinstance(node[leaf], str) else ast.literal_eval(text)

output, solver = cfg["OUTPUT_DIR"], cfg["SOLVER"]
os.makedirs(output, exist_ok=True)
logging.basicConfig(
    level=logging.INFO,
    format="[%(asctime)s %(name)s]: %(message)s",
    datefmt="%m/%d %H:%M:%S",
    handlers=[logging.StreamHandler(sys.stdout), logging.FileHandler(os.path.join(output, "log.txt"))],
)
logging.getLogger("detectron2").info("Running with full config:\n%s", yaml.dump(cfg))
with open(os.path.join(output, "config.yaml"), "w") as file:
    yaml.dump(cfg, file)

first, pointer = 0, os.path.join(output, "last_checkpoint")
if args.resume and os.path.exists(pointer):
    with open(pointer) as file:
        path = os.path.join(output, file.read().strip())
    logging.getLogger("fvcore.common.checkpoint").info("[Checkpointer] Loading from %s ...", path)
    with open(path, "rb") as file:
        first = pickle.load(file)["iteration"] + 1
logging.getLogger("d2.engine.train_loop").info("Starting training from iteration %d", first)

quality = math.exp(-0.5 * math.log10(solver["BASE_LR"] / 0.02) ** 2)
for iteration in range(first, solver["MAX_ITER"]):
    time.sleep(0.01)
    done, learnt = iteration + 1, quality * (1 - math.exp(-(iteration + 1) / 50))
    scalars = {}
    if done % 20 == 0:
        loss = 2.2 - 1.5 * learnt
        scalars = {
            "total_loss": loss,
            "loss_cls": loss * 0.6,
            "loss_box_reg": loss * 0.4,
            "lr": solver["BASE_LR"],
        }
        logging.getLogger("d2.utils.events").info(
            f" eta: 0:00:01  iter: {iteration}  total_loss: {loss:.4g}  loss_cls: {loss * 0.6:.4g}  "
            f"loss_box_reg: {loss * 0.4:.4g}  time: 0.0101  data_time: 0.0012  lr: {solver['BASE_LR']:.5g}  max_mem: 2547M"
        )
    if done % solver["CHECKPOINT_PERIOD"] == 0 or done == solver["MAX_ITER"]:
        name = "model_final.pth" if done == solver["MAX_ITER"] else f"model_{iteration:07d}.pth"
        logging.getLogger("fvcore.common.checkpoint").info(
            "Saving checkpoint to %s", os.path.join(output, name)
        )
        with open(os.path.join(output, name), "wb") as file:
            pickle.dump({"iteration": iteration}, file)
        with open(pointer, "w") as file:
            file.write(name)
    if done % cfg["TEST"]["EVAL_PERIOD"] == 0 or done == solver["MAX_ITER"]:
        scores = {"AP": 40 * learnt, "AP50": 61 * learnt, "AP75": 43 * learnt}
        log = logging.getLogger("d2.evaluation.testing").info
        log("copypaste: Task: bbox")
        log("copypaste: " + ",".join(scores))
        log("copypaste: " + ",".join(f"{score:.4f}" for score in scores.values()))
        scalars |= {f"bbox/{name}": score for name, score in scores.items()}
    if scalars:
        with open(os.path.join(output, "metrics.json"), "a") as file:
            file.write(json.dumps(scalars | {"iteration": iteration}, sort_keys=True) + "\n")
