"""Each synchronisation rule on 1, 2, 4 ... ranks, as far as the hardware goes, on fake data.

The batch per rank stays the same, and efficiency is the rate over that of so many lone ranks. On a CPU a rank
has one core. Inside a Slurm allocation of several nodes, it goes on to 2, 4 ... whole nodes through srun.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.measuring import ALL_CORES, Row, add_common_options, announced, chosen_device, print_rows
from tuner.metrics.files import read_rows
from tuner.train.errors import exit_status
from tuner.train.outputs.files import METRICS

CASES = {"cuda": ("resnet50", 64, 60), "cpu": ("resnet20", 64, 30)}  # model, batch per rank, steps
RULES = ("bsp", "ps", "easgd")


def doublings(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {most})


def rate(options: argparse.Namespace, rule: str, nodes: int, per_node: int) -> float:
    """Images a second in the second epoch, until the slowest rank has finished it."""
    values = {"model": options.model, "device": options.device, "sync": rule, "batch-per-gpu": options.batch}
    values |= {
        "max-steps": options.steps,
        "epoch": 2,
        "lr-value": 0.001,
        "validation": "none",
        "compile": "never",
    }
    command = [sys.executable, "-m", "tuner.train", "--fake"]
    command += [f"--{key}={value}" for key, value in values.items()]
    if nodes == 1:
        command.append(f"--gpus={per_node}")
    else:
        shape = [f"--nodes={nodes}", f"--ntasks={nodes * per_node}", f"--ntasks-per-node={per_node}"]
        command = ["srun", *shape, *command]
    env = os.environ | {"TUNE_CPUS": "1", "OMP_NUM_THREADS": "1"}
    parent = "." if nodes > 1 else None  # all nodes must see it
    with tempfile.TemporaryDirectory(prefix=".scaling-", dir=parent) as out:
        subprocess.run([*command, f"--out={out}"], env=env, stdout=subprocess.DEVNULL, check=True)
        seconds = read_rows(Path(out, METRICS))[0][1]["seconds"]
    return options.steps * options.batch * nodes * per_node / seconds


def measure(options: argparse.Namespace) -> list[Row]:
    per_node = options.ranks or (torch.cuda.device_count() if options.device == "cuda" else len(ALL_CORES))
    shapes = [(1, ranks) for ranks in doublings(per_node)]
    shapes += [(nodes, per_node) for nodes in doublings(int(os.environ.get("SLURM_JOB_NUM_NODES", "1")))[1:]]
    if options.ends_only:
        shapes = sorted({shapes[0], shapes[-1]})
    alone, rows = None, []
    for nodes, ranks in shapes:
        for rule in RULES if nodes * ranks > 1 else RULES[:1]:  # a lone rank has nobody to synchronise with
            measured = rate(options, rule, nodes, ranks)
            alone = alone or measured
            case = {"device": options.device, "model": options.model, "batch_per_rank": options.batch}
            case |= {"rule": rule, "nodes": nodes, "ranks": nodes * ranks}
            efficiency = round(measured / (alone * nodes * ranks), 3)
            rows.append(announced(case | {"images_per_second": round(measured, 1), "efficiency": efficiency}))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--model", help=f"default, with its batch and steps: {CASES}")
    parser.add_argument("--batch", type=int, help="images per rank")
    parser.add_argument("--steps", type=int, help="timed steps")
    parser.add_argument("--ranks", type=int, help="the most on one node (default: its GPUs, or its cores)")
    parser.add_argument("--ends-only", action="store_true", help="only one rank and the most ranks")
    add_common_options(parser)
    options = parser.parse_args()
    options.device = chosen_device(options)
    for name, default in zip(("model", "batch", "steps"), CASES[options.device], strict=True):
        setattr(options, name, getattr(options, name) or default)
    print_rows(measure(options), options.json)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
