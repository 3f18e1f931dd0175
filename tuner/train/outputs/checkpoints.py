"""Checkpoint files: replaced atomically, named for their trial, and loadable with weights_only.

Format 1 is a dict of tensors and plain values:
    format, settings     the version, and every setting of the run
    epoch, step          whole epochs done, and updates done of the next
    model                the state dict that stands for the run
    classes, image_size, train_count, total_batch
    fingerprint          of the data; may be absent
    results_format       by whose rules the data was read; 1 if absent
    mean, std            that the images were normalised with; ImageNet's if absent
and, in last.pt and the kept epochs, what continuing needs:
    workers              step, state dict and optimiser state: one entry, or one per easgd worker
    totals, seconds      of the epoch so far
    best, plateau
"""

import io
import json
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from tuner.common.errors import UserError
from tuner.common.files import replacing
from tuner.train.settings import DEFAULTS, Settings, can_extend

FORMAT = 1
LAST, BEST = "last.pt", "best.pt"
TO_CONTINUE = ("workers", "totals", "seconds", "best", "plateau")

Checkpoint = dict[str, Any]


class HoldsObjects(UserError):
    pass


def epoch_name(epoch: int) -> str:
    return f"epoch-{epoch:04d}.pt"


def epoch_files(folder: Path) -> dict[int, Path]:
    """The folder's checkpoints of single epochs, by epoch, oldest first."""
    numbered = {path.stem.removeprefix("epoch-"): path for path in folder.glob("epoch-*.pt")}
    return dict(sorted((int(number), path) for number, path in numbered.items() if number.isdecimal()))


def write_epoch(checkpoint: Checkpoint, folder: Path, keep: int) -> None:
    write(checkpoint, folder / epoch_name(checkpoint["epoch"]))
    for path in list(epoch_files(folder).values())[:-keep]:
        path.unlink(missing_ok=True)


def weights_alone(checkpoint: Checkpoint) -> Checkpoint:
    return {key: value for key, value in checkpoint.items() if key not in TO_CONTINUE}


def write(content: Any, path: Path) -> None:
    # Through memory, because torch's own writer hides a full disk behind "unexpected pos".
    memory = io.BytesIO()
    torch.save(content, memory)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(memory.getbuffer())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read(path: Path) -> Any:
    """Whatever a file of tensors holds. It never runs code from the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"{path}: {error.strerror}; give the path of a checkpoint file") from None
    except Exception as error:  # torch reports a damaged file in many ways
        if isinstance(error, pickle.UnpicklingError) and ("GLOBAL" in str(error) or zipfile.is_zipfile(path)):
            what = "holds Python objects besides tensors, and loading them could run code"
            fix = "save the weights alone, with torch.save(model.state_dict(), FILE)"
            raise HoldsObjects(f"{path} {what}; {fix}") from None
        raise UserError(f"{path} is cut short or is no checkpoint; copy it again, or remove it") from None
    if is_ours(content) and content["format"] > FORMAT:
        what = f"has checkpoint format {content['format']}, and this version reads up to {FORMAT}"
        raise UserError(f"{path} {what}; upgrade tune")
    return content


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("format"), int) and "settings" in content


def find_resumable(folder: Path, settings: Settings) -> Checkpoint | None:
    """This trial's last checkpoint, or a shorter run's that leads to it. Any other is refused."""
    for leftover in folder.glob(".tmp-*"):
        leftover.unlink(missing_ok=True)
    kept = list(epoch_files(folder).values())
    for path in [folder / LAST, *kept[-1:], folder / BEST]:
        if path.exists():
            checkpoint = read(path)
            _check_same_trial(checkpoint, path, settings)
            return checkpoint if "workers" in checkpoint else None
    return None


def _check_same_trial(checkpoint: Any, path: Path, settings: Settings) -> None:
    fix = "use another output folder, or move the file away"
    if not is_ours(checkpoint):
        fix += ". To start from it, give it as weights"
        raise UserError(f"{path} was not written by this trainer; {fix}")
    theirs, ours = DEFAULTS | checkpoint["settings"], settings.identity()
    differing = [name for name in ours if theirs[name] != ours[name]]
    if differing == ["epoch"] and ours["epoch"] > theirs["epoch"]:
        if can_extend(ours):
            return
        reason = "start_size" if settings.start_size else f"step_type {settings.step_type}"
        fix = f"{reason} stretches with the epochs, so a longer run starts afresh: {fix}"
    if differing:
        spelled = [f"{n} is {json.dumps(theirs[n])} there and {json.dumps(ours[n])} here" for n in differing]
        raise UserError(f"{path} belongs to another trial ({', '.join(spelled)}); {fix}")
