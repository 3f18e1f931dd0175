"""One update: forward, backward, sharing and the optimiser. The host never waits for a result."""

import zlib
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tuner.common.errors import UserError
from tuner.train import devices
from tuner.train.data.dataset import IGNORED
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.strategy import Strategy
from tuner.train.models.build import explaining_shape_errors, split_output
from tuner.train.models.catalogue import is_users_own
from tuner.train.settings import Settings
from tuner.train.step import speedups
from tuner.train.step.flat import cpu_copies
from tuner.train.step.mixing import mix
from tuner.train.step.optimizers import LossScale, Optimizer


def wants_graph(settings: Settings, group: ProcessGroup) -> bool:
    """Whether to capture the step as a CUDA graph.

    A graph would freeze the Python logic of a user's own model, and between nodes overlap matters more.
    """
    if group.device.type != "cuda" or settings.cuda_graph == "never":
        return False
    needs_overlap = group.nodes > 1 and settings.sync == "bsp"
    return settings.cuda_graph == "always" or not (is_users_own(settings.model) or needs_overlap)


class TrainStep:
    def __init__(self, settings: Settings, strategy: Strategy, total_batch: int, classes: int) -> None:
        flat, group = strategy.flat, strategy.group
        self.settings, self.flat, self.strategy = settings, flat, strategy
        self.total_batch, self.classes = total_batch, classes
        self.device = group.device
        self.precision = devices.choose_precision(settings.precision, self.device)
        self.optimizer = Optimizer(settings, flat, strategy.shard)
        self.loss_scale = LossScale(self.device) if self.precision == "fp16" else None
        self.totals = torch.zeros(3, dtype=torch.float64, device=self.device)  # loss, right answers, images
        self.recent_totals = torch.zeros(3, dtype=torch.float64, pin_memory=self.device.type == "cuda")
        self.stream = speedups.TrialStream(self.device)
        self.compilable = speedups.MaybeCompiled(flat.model)
        with self.stream.entered():
            self.network = strategy.wrap(self.compilable)
        self.stream.join()
        graphed = wants_graph(settings, group)
        self.graph_runner = speedups.GraphRunner(self._local_work, self._recover) if graphed else None
        self._lam = flat.values.new_ones(())
        self._layout = torch.channels_last if settings.channels_last else torch.contiguous_format
        self._shape: tuple[int, ...] = ()
        self._seed = 0
        self._may_compile = settings.compile != "never"

    @property
    def fallbacks(self) -> set[str]:
        """What was tried and failed, as keys of REMARKS."""
        failed = {
            "without_cuda_graph": self.graph_runner is not None and self.graph_runner.failed,
            "without_compile": self.settings.compile != "never" and not self._may_compile,
        }
        return {key for key, has_failed in failed.items() if has_failed}

    def is_new_shape(self, images: Tensor) -> bool:
        return images.shape != self._shape

    def prepare(self, images: Tensor, labels: Tensor, steps_left: int) -> None:
        """Compile for batches of a new shape, of which `steps_left` will come, if that pays."""
        self._shape = tuple(images.shape)
        if not self._may_compile or (self.settings.compile == "auto" and self.device.type != "cuda"):
            return
        marker = speedups.cache_marker(self.settings, self._shape, self.precision)
        batch = len(images) // self.settings.accumulate
        graphed, cached = self.graph_runner is not None, marker.exists()
        pays = speedups.pays_off(steps_left * len(images), images.shape[-1], batch, graphed, cached)
        if self.settings.compile == "auto" and not pays:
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

    def run(self, images: Tensor, labels: Tensor, lr: float, number: int) -> None:
        """Queue update `number`. Call `stream.join` before using its results or dropping the batch."""
        # Seeding each step leaves no random state to save, and none to share with another trial.
        self._seed = zlib.crc32(f"{self.settings.seed} {number} {self.strategy.group.rank}".encode())
        with self.stream.entered():
            self.stream.seed(self._seed)
            self.optimizer.lr.fill_(lr)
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
        """The loss, summed over the images so that unequal shares and passes weigh what they should."""
        explaining = explaining_shape_errors(self.settings.model, images)
        with devices.autocast(self.device, self.precision), explaining:
            logits, auxiliary = split_output(self.network(images))
        if logits.ndim != 2 or logits.shape[1] < self.classes:
            what = f"model {self.settings.model} gives outputs of shape {tuple(logits.shape[1:])}"
            fix = "let it take num_classes and return that many"
            raise UserError(f"{what}, but the data has {self.classes} classes; {fix}")
        loss = self._cross_entropy(logits, labels, other_labels)
        measured = [loss.detach(), (logits.argmax(1) == labels).sum(), (labels != IGNORED).sum()]
        self.totals += torch.stack([number.double() for number in measured])
        head_weight = 0.3 if self.settings.model == "googlenet" else 0.4  # as in their papers
        for head in auxiliary:
            loss = loss + head_weight * self._cross_entropy(head, labels, other_labels)
        return loss

    def _cross_entropy(self, logits: Tensor, labels: Tensor, other_labels: Tensor) -> Tensor:
        options: dict[str, Any] = {"reduction": "sum", "label_smoothing": self.settings.label_smoothing}
        loss = functional.cross_entropy(logits.float(), labels, **options)
        if self.settings.mixup or self.settings.cutmix:
            return functional.cross_entropy(logits.float(), other_labels, **options).lerp(loss, self._lam)
        return loss

    def _update(self) -> None:
        self.strategy.reduce_gradients()
        grad_scale = found_inf = None
        if self.loss_scale or self.settings.clip_grad:
            norm = self.strategy.global_norm(torch.linalg.vector_norm(self.optimizer.gradients))
        if self.loss_scale:
            grad_scale, found_inf = self.loss_scale.value, (~norm.isfinite()).float()
        if self.settings.clip_grad:
            grad_scale = (norm / self.settings.clip_grad).clamp(min=1.0 if grad_scale is None else grad_scale)
        self.optimizer.step(grad_scale, found_inf)
        if self.loss_scale and found_inf is not None:
            self.loss_scale.update(found_inf)
        self.strategy.broadcast_parameters()

    def release_memory(self) -> None:
        """Free what the graph has reserved, which nothing else can use and validation may need."""
        if self.graph_runner is not None:
            self.graph_runner.reset()
        torch.cuda.empty_cache()

    def _recover(self) -> None:
        self.flat.model.zero_grad()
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
            saved = {key: tensor.to(self.device) for key, tensor in state["slots"][name].items()}
            slot.copy_(self.flat.join(saved)[self.strategy.shard])
        self.optimizer.updates.fill_(state["updates"])
        if self.loss_scale is not None and state["loss_scale"] is not None:
            self.loss_scale.value.fill_(state["loss_scale"][0])
            self.loss_scale.good_steps.fill_(state["loss_scale"][1])
