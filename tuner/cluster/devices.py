"""This machine's GPUs, found without torch."""

import os
import subprocess
from typing import Any


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    present = [fields[0] for fields in _query("index")]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not present:
        return present
    visible = []
    for name in (name.strip() for name in chosen.split(",")):
        if name not in present and not name.startswith(("GPU-", "MIG-")):
            break  # as CUDA does
        visible.append(name)
    return visible


def first_gpu_name() -> str:
    """The model of the first GPU that this process may use; empty without nvidia-smi."""
    names = {index: ", ".join(name) for index, *name in _query("index,name")}
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()
    return names.get(first) or next(iter(names.values()), "")


def gpu_use() -> list[dict[str, Any]]:
    """A row for each GPU of this machine; none without nvidia-smi."""
    return [
        {
            "gpu": index,
            "name": ", ".join(name),
            "busy_percent": _number(busy),
            "memory_used_mb": _number(used),
            "memory_total_mb": _number(total),
        }
        for index, busy, used, total, *name in _query("index,utilization.gpu,memory.used,memory.total,name")
    ]


def _number(text: str) -> int | None:
    return int(text) if text.isdigit() else None  # `[N/A]` under MIG


def _query(columns: str) -> list[list[str]]:
    argv = ["nvidia-smi", f"--query-gpu={columns}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(argv, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []  # no such command, or, as often on login nodes, no driver
    rows = [[field.strip() for field in line.split(",")] for line in answer.splitlines()]
    return [row for row in rows if row[0].isdigit() and len(row) > columns.count(",")]
