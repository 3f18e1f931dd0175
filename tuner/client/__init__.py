"""What a training program may use to talk to tune. Outside a sweep, all of it does nothing.

Trials can import it in any image, so it needs only the standard library of Python 3.7.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

__all__ = ["checkpoint_dir", "params", "report", "should_stop"]


def params() -> dict[str, Any]:
    """The trial's values."""
    file = os.environ.get("TUNE_PARAMS")
    return json.loads(Path(file).read_text()) if file else {}


def report(*rows: dict[str, Any], **numbers: Any) -> None:
    """Add one line of metrics, as in `report(epoch=3, val_loss=0.4)`. Only rank 0's calls count."""
    file = os.environ.get("TUNE_METRICS")
    if file and _rank() == 0:
        row = {key: value for each in (*rows, numbers) for key, value in each.items()}
        with Path(file).open("a") as opened:
            opened.write(json.dumps(row, default=_plain) + "\n")


def should_stop() -> bool:
    """Whether to save and exit now. With several ranks, let rank 0 ask and tell the others."""
    file = os.environ.get("TUNE_STOP_FILE")
    return bool(file and Path(file).exists())


def checkpoint_dir() -> Path | None:
    """The folder that holds what the last attempt saved."""
    folder = os.environ.get("TUNE_CHECKPOINT_DIR")
    return Path(folder) if folder else None


def _rank() -> int:
    # Ranks that a program spawns by itself all inherit one RANK.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank()
    return int(os.environ.get("RANK", 0))


def _plain(value: Any) -> Any:
    """The value in plain Python types, also if it is a tensor, an array or one of NumPy's numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
