"""From JPEG to optimiser step: our trainer against the stock fp32 loop and a timm-style one.

All read the same photographs on the same cores. Rates are steady ones: start-up, compiling and capture
are not timed. The targets are for a GPU; on a CPU the network's own arithmetic takes nearly all the time.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from benchmarks import stock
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
from tuner.train.data.dataset import Dataset
from tuner.train.data.loader import Loader
from tuner.train.data.packing import pack
from tuner.train.data.sources import fake_dataset, open_dataset
from tuner.train.devices import device_name
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.errors import exit_status
from tuner.train.models.build import build_model
from tuner.train.settings import Settings
from tuner.train.step.replica import Replica
from tuner.train.step.speedups import use_local_cache
from tuner.train.timing import as_training_set, endless

SIZE, CLASSES, RATE, PHOTOGRAPHS = 224, 1000, 1e-3, 1000
PACKED_SIDE, PACKED_QUALITY = 400, 90
CASES = {"cuda": ["resnet50:256", "mobilenetv2:64"], "cpu": ["mobilenetv2:16"]}
TARGETS = {4: 5.0, 12: 2.0}  # by cores, over both baselines
TARGET_OF_FAKE = 0.8
STEPS_OF_A_LONG_TRIAL = 10**6


def steady_rate(
    steps: Iterator[Any], batch: int, device: torch.device, seconds: float, burst: int = 1
) -> float:
    """Loader workers deliver `burst` batches at a time, so only whole bursts are counted."""

    def take(count: int) -> None:
        for _ in range(count):
            next(steps)

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return time.perf_counter()

    take(max(6, 2 * burst))  # also uses up what was prefetched during start-up
    started, count = now(), 0
    while not count or time.perf_counter() - started < seconds:
        take(burst)
        count += burst
    return count * batch / (now() - started)


def our_steps(replica: Replica, batches: Iterable[stock.Batch]) -> Generator[None, None, None]:
    for number, (images, labels) in enumerate(batches):
        if replica.train_step.is_new_shape(images):
            replica.train_step.prepare(images, labels, STEPS_OF_A_LONG_TRIAL)
        replica.train_step.run(images, labels, RATE, number)
        replica.after_step(number + 1)
        yield


def ratios(name: str, rates: dict[str, float], device: str, cores: int) -> Row:
    has_target = device == "cuda" and name in ("folder", "packed")
    return {
        "over_stock": round(rates[name] / rates["stock"], 2),
        "over_timm_style": round(rates[name] / rates["timm_style"], 2),
        "target": TARGETS.get(cores) if has_target else None,
        "of_fake": round(rates[name] / rates["fake"], 2),
        "target_of_fake": TARGET_OF_FAKE if has_target and name == "packed" else None,
    }


def measure(
    model: str, batch: int, folder: Path, group: ProcessGroup, cores: list[int], seconds: float
) -> list[Row]:
    device, settings = group.device, Settings.from_values({"model": model, "batch_size": batch})
    replica = Replica(settings, build_model(settings, CLASSES, SIZE), group, batch, CLASSES)

    def ours(dataset: Dataset, threads: int) -> float:
        loader = Loader(dataset, size=SIZE, batch_size=batch, device=device, threads=threads)
        with closing(loader), closing(endless(loader)) as batches:
            return steady_rate(our_steps(replica, batches), batch, device, seconds)

    def theirs(loop: Any, workers: int, as_bytes: bool) -> float:
        batches = stock.endless(
            stock.training_images(folder, SIZE, as_bytes=as_bytes), batch, workers, device
        )
        with closing(loop(build_model(settings, CLASSES, SIZE), batches, device, RATE)) as steps:
            return steady_rate(steps, batch, device, seconds, workers)

    use_cores(len(ALL_CORES))  # for compiling
    fake = ours(fake_dataset(SIZE, CLASSES, 1000 * batch, 0), 1)
    case = {"device": device_name(device), "model": model, "batch": batch}
    rows = [
        announced(case | {"cores": len(ALL_CORES), "pipeline": "fake", "images_per_second": round(fake, 1)})
    ]
    for count in cores:
        use_cores(count)
        rates = {
            "stock": theirs(stock.stock_steps, count, as_bytes=False),
            "timm_style": theirs(stock.timm_style_steps, count, as_bytes=True),
            "folder": ours(as_training_set(open_dataset(folder)), count),
            "packed": ours(as_training_set(open_dataset(folder.with_name("packed"))), count),
        }
        for name, rate in rates.items():
            row = case | {"cores": count, "pipeline": name, "images_per_second": round(rate, 1)}
            rows.append(announced(row | ratios(name, rates | {"fake": fake}, device.type, count)))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.train", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="class folders of JPEGs")
    parser.add_argument("--cases", nargs="+", metavar="MODEL:BATCH", help=f"default: {CASES}")
    parser.add_argument("--cores", nargs="+", type=int, default=list(TARGETS), help="default: 4 12")
    parser.add_argument("--seconds", type=float, default=2.5, help="timed for each row (default: 2.5)")
    add_common_options(parser)
    options = parser.parse_args()
    device = chosen_device(options)
    cases = [case.rpartition(":") for case in options.cases or CASES[device]]
    if not all(model and batch.isdecimal() for model, _, batch in cases):
        parser.error("--cases takes MODEL:BATCH, such as resnet50:256")
    cores = sorted({max(1, min(count, len(ALL_CORES))) for count in options.cores})
    use_local_cache()
    group = ProcessGroup(RankInfo(), device, Path())
    with tempfile.TemporaryDirectory() as scratch:
        folder = link_dataset(options.folder, Path(scratch, "folder"), {"train": PHOTOGRAPHS})
        pack(open_dataset(folder), Path(scratch, "packed"), max_side=PACKED_SIDE, quality=PACKED_QUALITY)
        rows = [
            measure(model, int(batch), folder, group, cores, options.seconds) for model, _, batch in cases
        ]
    print_rows(list(itertools.chain(*rows)), options.json)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
