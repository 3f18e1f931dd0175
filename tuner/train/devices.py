"""Choosing the device, its precision, and this rank's share of the cores."""

import os
import resource
import sys
import warnings
from contextlib import AbstractContextManager
from typing import Any

import torch

from tuner.common.cores import usable_cores
from tuner.common.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_NO_GPU = "A GPU was asked for, but there is no usable GPU: {}. To use the CPU, set device to cpu"


def choose_device(wanted: str, local_rank: int = 0) -> torch.device:
    """The device of this rank. `auto` takes the CPU only where no GPU was asked of Slurm."""
    if wanted == "cpu":
        return torch.device("cpu")
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    if not available:
        if wanted == "auto" and os.environ.get("SLURM_GPUS_ON_NODE", "0") == "0":
            return torch.device("cpu")
        reason = _why_unavailable([str(complaint.message) for complaint in complaints])
        raise UserError(_NO_GPU.format(reason))
    device = torch.device("cuda", local_rank % torch.cuda.device_count())
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add(1).item()  # fails where torch has no kernels for the card
    except RuntimeError as error:
        if "no kernel image" in str(error):
            why = f"torch {torch.__version__} has no kernels for the {device_name(device)}"
            fix = "for a V100 or P100, build the image with `tune image --cuda 126`"
            raise UserError(f"Image error: no usable GPU, because {why}; {fix}") from None
        reason = f"{device} failed its first sum: {str(error).splitlines()[0]}"
        raise UserError(_NO_GPU.format(reason)) from None
    torch.backends.cudnn.benchmark = True
    return device


def _why_unavailable(complaints: list[str]) -> str:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    if complaints:
        return complaints[0].splitlines()[0].split(" (Triggered")[0].rstrip(".")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return "CUDA_VISIBLE_DEVICES hides them all"
    return "no NVIDIA driver or card is visible (a container needs --nv)"


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def peak_memory_mb(device: torch.device) -> int:
    """The most memory that this process has used so far: on its GPU, or else on the host."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) // 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )


def precision_for_card(capability: tuple[int, int]) -> str:
    """The fastest precision of a GPU. bf16 came with Ampere (8.0), and fast fp16 with Volta (7.0)."""
    return "bf16" if capability >= (8, 0) else "fp16" if capability >= (7, 0) else "fp32"


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    return precision_for_card(torch.cuda.get_device_capability(device)) if device.type == "cuda" else "fp32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    dtype = None if precision == "fp32" else DTYPES[precision]
    # Cached casts of the weights would outlive a CUDA graph's capture.
    return torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def cores_for_rank(ranks_on_node: int) -> int:
    if os.environ.get("TUNE_CPUS", "").isdecimal():
        return max(1, int(os.environ["TUNE_CPUS"]))
    allowed = usable_cores()
    per_task = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if per_task.isdecimal() and "LOCAL_WORLD_SIZE" not in os.environ:  # srun gave each rank its own
        return min(allowed, int(per_task))
    return max(1, allowed // ranks_on_node)
