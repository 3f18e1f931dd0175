"""CIFAR-10 and CIFAR-100 as published, in the binary and the Python version."""

import io
import pickle
from contextlib import suppress
from typing import Any

import numpy as np

from tuner.train.data.dataset import Dataset, PixelSplit, fingerprint
from tuner.train.data.files.tree import Folder
from tuner.train.data.formats.format import Found
from tuner.train.data.formats.label_files import decode_text
from tuner.train.errors import DOWNLOAD, DataError

SIDE = 32
_IMAGE_BYTES = 3 * SIDE * SIDE


def find(folder: Folder) -> Found | None:
    files = folder.files.keys()
    if files & {"data_batch_1", "data_batch_1.bin", "test_batch", "test_batch.bin"}:
        return Found("cifar10", lambda cache: _read("cifar10", folder))
    if {"train", "test", "meta"} <= files or {"train.bin", "test.bin"} <= files:
        return Found("cifar100", lambda cache: _read("cifar100", folder))
    return None


def _read(kind: str, folder: Folder) -> Dataset:
    count = 10 if kind == "cifar10" else 100
    train_names = [f"data_batch_{number}" for number in range(1, 6)] if count == 10 else ["train"]
    val_names = ["test_batch" if count == 10 else "test"]
    train, val = _split(folder, train_names, count), _split(folder, val_names, count)
    classes = _class_names(folder, count)
    return Dataset(
        kind, classes, train, val, SIDE, fingerprint(classes, train, val), val_is_test=val is not None
    )


def _split(folder: Folder, names: list[str], classes: int) -> PixelSplit | None:
    files = [f"{name}.bin" if f"{name}.bin" in folder.files else name for name in names]
    missing = [name for name in files if name not in folder.files]
    if missing == files:
        return None
    if missing:
        raise DataError(f"{folder.where}: {missing[0]} is missing; {DOWNLOAD}")
    pixels, labels = zip(*(_batch(folder, name, classes) for name in files), strict=True)
    channels_last = np.concatenate(pixels).transpose(0, 2, 3, 1)
    return PixelSplit(np.ascontiguousarray(channels_last), np.concatenate(labels))


def _batch(folder: Folder, name: str, classes: int) -> tuple[np.ndarray, np.ndarray]:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if name.endswith(".bin"):
            label_bytes = 1 if classes == 10 else 2  # CIFAR-100 gives the coarse label first
            rows = np.frombuffer(folder.files[name].read(), np.uint8).reshape(-1, label_bytes + _IMAGE_BYTES)
            pixels, labels = rows[:, label_bytes:], rows[:, label_bytes - 1].astype(np.int64)
        else:
            batch = _unpickle(folder, name)
            pixels = np.frombuffer(batch["data"].data, np.uint8)
            labels = np.array(batch["labels" if classes == 10 else "fine_labels"], np.int64)
        if labels.min() >= 0 and labels.max() < classes:
            return pixels.reshape(len(labels), 3, SIDE, SIDE), labels
    raise _damaged(folder, name)


def _class_names(folder: Folder, count: int) -> list[str]:
    names = []
    for name in folder.files.keys() & {"batches.meta.txt", "fine_label_names.txt"}:
        with suppress(UnicodeError):
            names = decode_text(folder.files[name].read()).split()
    for name in folder.files.keys() & {"batches.meta", "meta"}:
        key = "label_names" if count == 10 else "fine_label_names"
        names = [_text(value) for value in _unpickle(folder, name).get(key, ())]
    return names if len(names) == count else [str(label) for label in range(count)]


class _Inert:
    """Takes the place of everything that a pickle of arrays may name, and only keeps the array's bytes."""

    def __init__(self, *arguments: Any) -> None:
        self.data = arguments[0] if arguments else None  # protocol 5 passes them here, older ones as state

    def __setstate__(self, state: Any) -> None:
        self.data = state[-1]


class _Unpickler(pickle.Unpickler):
    """Reads a pickle without running any function that it names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _encoding: text.encode("latin-1")
        raise DataError(f"asks to run {module}.{name}, which no CIFAR file does; {DOWNLOAD}")


def _unpickle(folder: Folder, name: str) -> dict[str, Any]:
    data = folder.files[name].read()
    try:
        content = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        return {_text(key): value for key, value in content.items()}
    except DataError as error:
        raise DataError(f"{folder.where}/{name}: {error}") from None
    except Exception:  # a damaged pickle can raise nearly anything
        raise _damaged(folder, name) from None


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _damaged(folder: Folder, name: str) -> DataError:
    return DataError(f"{folder.where}/{name}: is cut short, or is not a CIFAR file; {DOWNLOAD}")
