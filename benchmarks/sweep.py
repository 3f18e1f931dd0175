"""Eight trials of a small model, from the start of the first process to the end of the last.

The baseline runs them one by one in the stock loop. Ours run in one process, fed by one stream of batches,
as a worker runs them with `resources.trials_per_gpu`. Each trial trains an epoch, validates and saves.
Trials this short pay much for start-up, so `ratio_in_epochs` leaves it out: long trials get that ratio.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import (
    ALL_CORES,
    Row,
    add_common_options,
    announced,
    chosen_device,
    link_dataset,
    print_rows,
    use_cores,
)
from tuner.metrics.files import read_rows
from tuner.train.errors import exit_status

MODELS = {"cuda": ("shufflenet_v2_x0_5", 224), "cpu": ("smallnet", 64)}
BATCH = 64
TARGET = 5.0


def run_stock(options: argparse.Namespace, data: Path, rates: list[float]) -> float:
    seconds = 0.0
    for number, rate in enumerate(rates):
        values = {name: getattr(options, name) for name in ("model", "device", "size", "cores")}
        values |= {"batch": BATCH, "rate": rate, "out": data.with_name(f"stock-{number}.pt")}
        flags = [f"--{name}={value}" for name, value in values.items()]
        seconds += float(subprocess.check_output([sys.executable, "-m", "benchmarks.stock", data, *flags]))
    return seconds


def run_together(options: argparse.Namespace, data: Path, rates: list[float]) -> float:
    shared = {"model": options.model, "device": options.device, "image_size": options.size, "data": str(data)}
    members = []
    for number, rate in enumerate(rates):
        folder = data.with_name(f"trial-{number}")
        folder.mkdir()
        params = shared | {"batch_size": BATCH, "epoch": 1, "lr_value": rate}
        (folder / "params.json").write_text(json.dumps(params))
        members.append(
            {"TUNE_PARAMS": str(folder / "params.json"), "TUNE_METRICS": str(folder / "metrics.jsonl")}
        )
    group = data.with_name("group.json")
    group.write_text(json.dumps(members))
    env = os.environ | {"TUNE_GROUP": str(group), "TUNE_CACHE_DIR": str(data.with_name("cache"))}
    subprocess.run([sys.executable, "-m", "tuner.train"], env=env, stdout=subprocess.DEVNULL, check=True)
    rows = [read_rows(Path(member["TUNE_METRICS"]))[0][0] for member in members]
    if not all("val_top1" in row for row in rows):
        raise RuntimeError("a trial diverged and left early, so the time would flatter us")
    return max(row["seconds"] for row in rows)


def measure(options: argparse.Namespace) -> list[Row]:
    rates = [0.001 * (number + 1) for number in range(options.trials)]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        counts = {"train": options.images, "val": max(1, options.images // 25)}  # ImageNet's proportion
        data = link_dataset(options.folder, Path(scratch, "data"), counts)
        use_cores(options.cores)
        times, in_epochs = {}, {}
        for name, run in (("together", run_together), ("stock", run_stock)):  # cold caches count against us
            started = time.perf_counter()
            in_epochs[name] = run(options, data, rates)
            times[name] = time.perf_counter() - started
            case = {
                key: getattr(options, key) for key in ("device", "model", "size", "cores", "trials", "images")
            }
            timed = {"seconds": round(times[name], 1), "seconds_in_epochs": round(in_epochs[name], 1)}
            rows.append(announced(case | {"way": name} | timed))
    target = TARGET if options.device == "cuda" else None
    ratios = {
        "ratio": round(times["stock"] / times["together"], 2),
        "ratio_in_epochs": round(in_epochs["stock"] / in_epochs["together"], 2),
    }
    return [rows[1], rows[0] | ratios | {"target": target}]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="class folders of JPEGs")
    parser.add_argument("--model", help=f"default, with its size: {MODELS}")
    parser.add_argument("--size", type=int, help="pixels a side")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--images", type=int, default=9600, help="in each trial's epoch (default: 9600)")
    parser.add_argument("--cores", type=int, default=4, help="default: 4")
    add_common_options(parser)
    options = parser.parse_args()
    if min(options.trials, options.cores) < 1 or options.images < BATCH:
        parser.error(f"give at least one trial, one core and {BATCH} images")
    options.device = chosen_device(options)
    model, size = MODELS[options.device]
    options.model, options.size = options.model or model, options.size or size
    options.cores = min(options.cores, len(ALL_CORES))
    print_rows(measure(options), options.json)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
