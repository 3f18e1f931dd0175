"""One update: forward, backward, sharing and the optimiser. The host never waits for a result."""

import zlib
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tuner.errors import UserError
from tuner.train import devices
from tuner.train.data.dataset import IGNORED
from tuner.train.distributed.strategy import Strategy
from tuner.train.models.build import explaining_misfits, split_output
from tuner.train.settings import Settings
from tuner.train.step import compiling
from tuner.train.step.flat import FlatParameters, cpu_copies
from tuner.train.step.graphs import GraphRunner, TrialStream
from tuner.train.step.mixing import mix
from tuner.train.step.optimizers import LossScale, Optimizer


def wants_graph(settings: Settings, device: torch.device, nodes: int) -> bool:
    """A graph would freeze the Python logic of a user's own model, and between nodes overlap matters more."""
    if device.type != "cuda" or settings.cuda_graph == "never":
        return False
    return settings.cuda_graph == "always" or (
        ":" not in settings.model and (nodes == 1 or settings.sync != "bsp")
    )


class TrainStep:
    def __init__(
        self,
        settings: Settings,
        flat: FlatParameters,
        strategy: Strategy,
        total_batch: int,
        classes: int,
        graphed: bool,
    ) -> None:
        self.settings, self.flat, self.strategy = settings, flat, strategy
        self.total_batch, self.classes = total_batch, classes
        self.device = flat.values.device
        self.precision = devices.choose_precision(settings.precision, self.device)
        self.optimizer = Optimizer(settings, flat, strategy.shard)
        self.loss_scale = LossScale(self.device) if self.precision == "fp16" else None
        self.totals = torch.zeros(3, dtype=torch.float64, device=self.device)  # loss, right answers, images
        self.recent_totals = torch.zeros(3, dtype=torch.float64, pin_memory=self.device.type == "cuda")
        self.stream = TrialStream(self.device)
        self.compilable = compiling.MaybeCompiled(flat.model)
        with self.stream.entered():
            self.network = strategy.wrap(self.compilable)
        self.stream.join()
        self.graph_runner = GraphRunner(self._local_work, self._recover) if graphed else None
        self._lam = flat.values.new_ones(())
        self._layout = torch.channels_last if settings.channels_last else torch.contiguous_format
        self._shape: tuple[int, ...] = ()
        self._seed = 0
        self._may_compile = settings.compile == "always" or (
            settings.compile == "auto" and self.device.type == "cuda"
        )

    def is_new_shape(self, images: Tensor) -> bool:
        return images.shape != self._shape

    def prepare(self, images: Tensor, labels: Tensor, steps_left: int) -> None:
        """Compile for batches of a new shape, of which `steps_left` will come, if that pays."""
        self._shape = tuple(images.shape)
        if not self._may_compile:
            return
        marker = compiling.cache_marker(self.settings, self._shape, self.precision)
        if self.settings.compile == "auto" and not compiling.repays(
            steps_left * len(images),
            images.shape[-1],
            len(images) // self.settings.accumulate,
            graphed=self.graph_runner is not None,
            cached=marker.exists(),
        ):
            self.compilable.compiled = None
            return

        def dry_run() -> None:
            with self.strategy.no_sync():
                self._backward(images.contiguous(memory_format=self._layout), labels, labels)

        with self.stream.entered():
            totals = self.totals.clone()
            self._may_compile = self.compilable.try_compiling(dry_run)
            self.totals.copy_(totals)
        if self._may_compile:
            with suppress(OSError):
                marker.touch()

    def run(self, images: Tensor, labels: Tensor, rate: float, number: int) -> None:
        """Queue update `number`. Call `lane.rejoin` before using its results or dropping the batch."""
        # Seeding each step leaves no random state to save, and none to share with another trial.
        self._seed = zlib.crc32(f"{self.settings.seed} {number} {self.strategy.group.rank}".encode())
        with self.stream.entered():
            self.stream.seed(self._seed)
            self.optimizer.rate.fill_(rate)
            images, labels, other_labels, lam = mix(self.settings, images, labels, number)
            self._lam.fill_(lam)
            work = self.graph_runner or self._local_work
            work(images.contiguous(memory_format=self._layout), labels, other_labels)
            if self.strategy.communicates:
                self._update()
            self.recent_totals.copy_(self.totals, non_blocking=True)

    def _local_work(self, images: Tensor, labels: Tensor, other_labels: Tensor) -> None:
        """What a graph holds. NCCL stays out of it, so that one rank can fall back without the others."""
        self._backward(images, labels, other_labels)
        self.flat.collect_gradients()
        if not self.strategy.communicates:
            self._update()

    def _backward(self, *batch: Tensor) -> None:
        count = len(batch[0])
        passes = min(self.settings.accumulate, count)
        weight = self.strategy.loss_weight(count, self.total_batch)
        for index, part in enumerate(zip(*(tensor.tensor_split(passes) for tensor in batch), strict=True)):
            with self.strategy.no_sync() if index < passes - 1 else nullcontext():
                loss = self._loss(*part) * weight
                (loss if self.loss_scale is None else loss * self.loss_scale.value).backward()

    def _loss(self, images: Tensor, labels: Tensor, other_labels: Tensor) -> Tensor:
        """Summed over the images, so that unequal shares and passes weigh what they should."""
        with devices.autocast(self.device, self.precision), explaining_misfits(self.settings.model, images):
            logits, auxiliary = split_output(self.network(images))
        if logits.ndim != 2 or logits.shape[1] < self.classes:
            raise UserError(
                f"model {self.settings.model} gives outputs of shape {tuple(logits.shape[1:])}, "
                f"but the data has {self.classes} classes; let it take num_classes and return that many"
            )
        loss = self._cross_entropy(logits, labels, other_labels)
        measured = [loss.detach(), (logits.argmax(1) == labels).sum(), (labels != IGNORED).sum()]
        self.totals += torch.stack([number.double() for number in measured])
        head_weight = 0.3 if self.settings.model == "googlenet" else 0.4  # as in their papers
        for head in auxiliary:
            loss = loss + head_weight * self._cross_entropy(head, labels, other_labels)
        return loss

    def _cross_entropy(self, logits: Tensor, labels: Tensor, other_labels: Tensor) -> Tensor:
        def against(targets: Tensor) -> Tensor:
            smoothing = self.settings.label_smoothing
            return functional.cross_entropy(
                logits.float(), targets, reduction="sum", label_smoothing=smoothing
            )

        if self.settings.mixup or self.settings.cutmix:
            return against(other_labels).lerp(against(labels), self._lam)
        return against(labels)

    def _update(self) -> None:
        self.strategy.reduce_gradients()
        divisor = skip = None
        if self.loss_scale is not None:
            divisor = self.loss_scale.value
        if self.loss_scale is not None or self.settings.clip_grad:
            norm = self.strategy.global_norm(torch.linalg.vector_norm(self.optimizer.gradients))
            if self.loss_scale is not None:
                skip = (~norm.isfinite()).float()
            if self.settings.clip_grad:
                divisor = (norm / self.settings.clip_grad).clamp(min=1.0 if divisor is None else divisor)
        self.optimizer.update(divisor, skip)
        if self.loss_scale is not None and skip is not None:
            self.loss_scale.adjust(skip)
        self.strategy.broadcast_parameters()

    def release_memory(self) -> None:
        """Only the graph can use what it has reserved, and validation may need it."""
        if self.graph_runner is not None:
            self.graph_runner.reset()
        torch.cuda.empty_cache()

    def _recover(self) -> None:
        self.flat.drop_gradients()
        self.stream.reset_generator(self._seed)

    def state(self) -> dict[str, Any]:
        """The optimiser's state by parameter name, whatever the sharding. All ranks call it."""
        slots = {name: self.strategy.gather_shards(slot).cpu() for name, slot in self.optimizer.slots.items()}
        scale = self.loss_scale
        return {
            "slots": {name: cpu_copies(self.flat.split(vector)) for name, vector in slots.items()},
            "updates": int(self.optimizer.updates),
            "loss_scale": None if scale is None else [float(scale.value), int(scale.good_steps)],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        for name, slot in self.optimizer.slots.items():
            slot.copy_(self.flat.join(state["slots"][name])[self.strategy.shard])
        self.optimizer.updates.fill_(state["updates"])
        if self.loss_scale is not None and state["loss_scale"] is not None:
            self.loss_scale.value.fill_(state["loss_scale"][0])
            self.loss_scale.good_steps.fill_(state["loss_scale"][1])
