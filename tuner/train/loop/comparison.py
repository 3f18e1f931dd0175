"""For `tune doctor --job`: the same few steps on the fast path and on the plain one."""

import gc
import math
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from tuner.common.files import write_json
from tuner.train import COMPARISON
from tuner.train.data.cache import no_tick
from tuner.train.distributed.group import ProcessGroup
from tuner.train.loop.data_module import DataModule
from tuner.train.models.build import starting_model
from tuner.train.settings import Settings
from tuner.train.step.replica import Replica
from tuner.train.timing import endless

COMPARED_STEPS, TIMED_STEPS = 12, 20  # the first include warming up and capturing
MOST_PER_RANK = 64
PLAIN = {
    "precision": "fp32",
    "channels_last": False,
    "cuda_graph": "never",
    "compile": "never",
    "decoder": "cpu",
}
# At a tenth of the rate, rounding does not grow into different runs within these steps.
RATE_SHARE = 0.1
MOST_LOSS_GAP, MOST_UPDATE_RATIO = 0.1, 2.0


def compare_paths(settings: Settings, data: DataModule, group: ProcessGroup, folder: Path) -> None:
    """Train a few steps on both paths, and write how they differ.

    All ranks call it. On a CPU the default path is the plain one, and nothing is written.
    """
    on_gpu = group.device.type == "cuda"
    if not on_gpu and settings.precision in ("auto", "fp32") and settings.compile != "always":
        return
    share = data.batch // settings.accumulate // group.world_size
    batch = min(max(2, share // 2), MOST_PER_RANK) * group.world_size  # fp32 needs twice the memory
    # Dropout's masks are drawn differently once compiled.
    settings = replace(settings, sync="bsp", accumulate=1, dropout=0.0, ema=0.0)
    compiling = "always" if on_gpu and settings.compile == "auto" else settings.compile
    plain = _run(replace(settings, **PLAIN), data, batch, group)  # type: ignore[arg-type]
    gc.collect()  # a step and its CUDA graph refer to each other, and so outlive the run
    fast = _run(replace(settings, compile=compiling), data, batch, group)
    gc.collect()
    found = {"batch": batch, "steps": COMPARED_STEPS, "plain": plain, "fast": fast} | verdict(plain, fast)
    if on_gpu:  # doctor goes on to report the real trial's memory
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(group.device)
    if group.is_main:
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / COMPARISON, found)


def verdict(plain: dict[str, Any], fast: dict[str, Any]) -> dict[str, Any]:
    """How the two paths compare. `agrees` is None where the plain path itself diverged."""
    if None in plain["losses"] or not plain["update"]:
        return {"agrees": None}
    if None in fast["losses"] or fast["update"] is None:
        return {"agrees": False}
    differences = [abs(ours - theirs) for ours, theirs in zip(fast["losses"], plain["losses"], strict=True)]
    gap, ratio = sum(differences) / max(sum(plain["losses"]), 1e-3), fast["update"] / plain["update"]
    agrees = gap <= MOST_LOSS_GAP and 1 / MOST_UPDATE_RATIO <= ratio <= MOST_UPDATE_RATIO
    return {"agrees": agrees, "loss_gap": gap, "update_ratio": ratio}


def _run(settings: Settings, like: DataModule, batch: int, group: ProcessGroup) -> dict[str, Any]:
    data = DataModule(settings, like.dataset, batch, group, no_tick)
    classes, lr = len(data.dataset.classes), settings.lr_value * RATE_SHARE
    model, _ = group.run_on_all(lambda: starting_model(settings, classes, data.size))
    replica = Replica(settings, model, group, data.batch, classes)
    step, start, losses = replica.train_step, replica.flat.values.clone(), []
    if step.graph_runner:
        step.graph_runner.before_capture.append(data.loader.wait_until_idle)
    with closing(data.loader), closing(endless(data.loader)) as batches:
        for number, (images, labels) in enumerate(islice(batches, COMPARED_STEPS)):
            if step.is_new_shape(images):
                step.prepare(images, labels, COMPARED_STEPS)
            step.totals.zero_()
            step.run(images, labels, lr, number)
            replica.after_step(number + 1)
            loss, _, count = group.sum(step.totals.tolist())
            losses.append(loss / max(count, 1))
        update = float(torch.linalg.vector_norm(replica.flat.values - start))
        started = perf_counter()
        for number, (images, labels) in enumerate(islice(batches, TIMED_STEPS), COMPARED_STEPS):
            step.run(images, labels, lr, number)
            replica.after_step(number + 1)
        step.totals.tolist()  # waits for the device
        rate = TIMED_STEPS * data.batch / (perf_counter() - started)
        pipeline = data.loader.pipeline_name()
    used = {
        step.precision: True,
        "channels-last": settings.channels_last,
        "CUDA graph": bool(step.graph_runner and step.graph_runner.replay),
        "compiled": step.compilable.compiled is not None,
        "nvJPEG": pipeline == "nvjpeg",
    }
    return {
        "images_per_second": rate,
        "losses": list(map(_finite, losses)),
        "update": _finite(update),
        "used": [name for name, is_used in used.items() if is_used],
        "fallbacks": sorted(set().union(*group.all_gather(step.fallbacks))),
    }


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
