"""The usual loops, as baselines. As a program, one trial, which prints its epoch's seconds."""

import argparse
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms

from tuner.train import devices
from tuner.train.models.build import build_model
from tuner.train.settings import Settings

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALISED = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]

Batch = tuple[Tensor, Tensor]


def training_images(folder: Path, size: int, *, as_bytes: bool = False) -> datasets.ImageFolder:
    augment = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    finish = [transforms.PILToTensor()] if as_bytes else NORMALISED
    return datasets.ImageFolder(folder / "train", transforms.Compose([*augment, *finish]))


def endless(images: datasets.ImageFolder, batch: int, cores: int, device: torch.device) -> DataLoader:
    """One epoch without end, so that the workers start only once."""
    sampler = RandomSampler(images, num_samples=10**8)
    return DataLoader(images, batch, sampler=sampler, num_workers=cores, pin_memory=device.type == "cuda")


def stock_steps(
    model: nn.Module, batches: Iterable[Batch], device: torch.device, rate: float
) -> Iterator[float]:
    """As in torch's ImageNet example: fp32, and the loss read at every step."""
    optimizer = torch.optim.SGD(model.to(device).train().parameters(), rate, momentum=0.9, weight_decay=4e-5)
    for images, labels in batches:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        loss = functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def timm_style_steps(
    model: nn.Module, batches: Iterable[Batch], device: torch.device, rate: float
) -> Iterator[None]:
    """Bytes until the device, mixed precision, channels-last, and no waiting for the loss."""
    model.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=4e-5)
    precision = devices.choose_precision("auto", device)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
    mean, std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, STD))
    for images, labels in batches:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        images = images.float().sub_(mean).div_(std).contiguous(memory_format=torch.channels_last)
        with devices.autocast(device, precision):
            loss = functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        yield


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stock", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds train/ and val/")
    for name, kind in {"out": Path, "model": str, "device": str, "rate": float}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    for name in ("size", "batch", "cores"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    device, size = torch.device(options.device), options.size
    torch.backends.cudnn.benchmark = True
    train = training_images(options.folder, size)
    centre = [transforms.Resize(int(size / 0.875)), transforms.CenterCrop(size), *NORMALISED]
    val = datasets.ImageFolder(options.folder / "val", transforms.Compose(centre))
    loading = {"batch_size": options.batch, "num_workers": options.cores, "pin_memory": device.type == "cuda"}
    model = build_model(Settings(model=options.model), len(train.classes), size)
    started = time.perf_counter()
    losses = list(
        stock_steps(model, DataLoader(train, shuffle=True, drop_last=True, **loading), device, options.rate)
    )
    model.eval()
    with torch.no_grad():
        right = sum((model(x.to(device)).argmax(1).cpu() == y).sum() for x, y in DataLoader(val, **loading))
    print(time.perf_counter() - started)
    torch.save(
        {"model": model.state_dict(), "losses": losses, "val_top1": 100 * right / len(val)}, options.out
    )


if __name__ == "__main__":
    main()
