"""Loss, top-1 and top-5, with every image counted exactly once however many ranks share the work."""

from collections.abc import Callable
from contextlib import closing

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.metrics.records import Row
from tuner.train import devices
from tuner.train.data.loader import Batches
from tuner.train.distributed.group import ProcessGroup
from tuner.train.errors import DataError
from tuner.train.models.build import split_output


@torch.no_grad()
def validate(
    model: nn.Module,
    batches: Batches,
    group: ProcessGroup,
    precision: str,
    passes: int = 1,
    should_stop: Callable[[], bool] = lambda: False,
    free_memory: Callable[[], None] = lambda: None,
    predictions: list[int] | None = None,
) -> Row | None:
    """The model's loss and accuracies; None if `should_stop` said so after a batch.

    All ranks call it, each with its own images. Each image's predicted class is appended to `predictions`, or
    a negative number for a broken image.
    """
    totals = torch.zeros(4, dtype=torch.float64, device=group.device)
    stopped = False
    with closing(batches):
        for images, labels in batches:
            try:
                logits = _logits(model, images, precision, passes)
            except torch.OutOfMemoryError:
                logits = None
            if logits is None:  # out here, the exception no longer holds the first try's memory
                free_memory()
                logits = _logits(model, images, precision, passes)
            hits = logits.topk(min(5, logits.shape[1])).indices == labels[:, None]
            loss = functional.cross_entropy(logits, labels, reduction="none")  # 0 for a broken image
            totals += torch.stack([x.double().sum() for x in (loss, hits[:, 0], hits, labels >= 0)])
            if predictions is not None:
                predictions += torch.where(labels < 0, labels, logits.argmax(1)).tolist()
            if group.device.type == "cuda":
                torch.cuda.current_stream().synchronize()  # or batches would pile up in its memory
            if stopped := should_stop():
                break
    loss_sum, top1, top5, count, stopped_ranks = group.sum([*totals.tolist(), stopped])
    if stopped_ranks:
        return None
    if not count:
        raise DataError("none of the validation images can be read; check the files")
    means = {"val_loss": loss_sum / count, "val_top1": 100 * top1 / count, "val_top5": 100 * top5 / count}
    return means | {"val_count": int(count)}


def _logits(model: nn.Module, images: Tensor, precision: str, passes: int) -> Tensor:
    with devices.autocast(images.device, precision):
        parts = images.tensor_split(min(passes, len(images)))
        logits = torch.cat([split_output(model(part))[0] for part in parts]).float()
    if precision == "fp16" and not logits.isfinite().all():  # young running statistics can overflow it
        return _logits(model, images, "fp32", passes)
    return logits
