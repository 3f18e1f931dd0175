"""The feed for small datasets, which live on the device and are augmented there."""

from collections.abc import Iterable, Iterator

import torch

from tuner.train.data.batch import Batch, Request, upload
from tuner.train.data.dataset import PixelSplit
from tuner.train.data.resample import resample
from tuner.train.data.transforms import finish, flip


class ResidentFeed:
    name = "resident"

    def __init__(self, split: PixelSplit, device: torch.device) -> None:
        self.pixels = torch.from_numpy(split.pixels).to(device)
        self.labels = split.labels

    def batches(self, requests: Iterable[Request]) -> Iterator[Batch]:
        device = self.pixels.device
        for request in requests:
            images = self.pixels.index_select(0, upload(request.samples % len(self.pixels), device))
            fits = images.shape[1:3] == (request.size, request.size) and not request.crops_at_random
            if len(images) == 0:
                images = images.new_empty(0, request.size, request.size, 3)
            elif fits:
                images = flip(images, request.flips)
            else:
                images = resample(images.permute(0, 3, 1, 2), request)
            yield finish(images, request), upload(self.labels[request.samples], device)
