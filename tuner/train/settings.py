"""Every setting of the trainer, declared once: a flag, a searchable key and a row of the docs.

A default that affects results never changes, because a trial's name leaves defaults out.
"""

from collections.abc import Hashable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, get_args, get_origin

from tuner.common.errors import UserError, did_you_mean
from tuner.train.models import catalogue
from tuner.train.setting import BOUNDS, Setting

SCHEDULES = (
    *("fixedStep", "fixedStep2", "step", "cos", "linear", "schedule"),
    *("plateau", "plateau2", "constant", "specified"),
)
STRETCHING_SCHEDULES = ("step", "cos", "linear")  # every rate depends on the number of epochs


def _group(group: str, affects_results: bool = True) -> Any:
    def declare(default: Any, help: str, **rules: Any) -> Any:
        bounds = tuple((name, rules.pop(name)) for name in BOUNDS if name in rules)
        metadata = dict(help=help, group=group, affects_results=affects_results, bounds=bounds, **rules)
        if isinstance(default, list):
            return field(default_factory=default.copy, metadata=metadata)
        return field(default=default, metadata=metadata)

    return declare


_model, _batch, _rate = _group("Model"), _group("Length and batch"), _group("Learning rate")
_optimiser, _regular = _group("Optimiser"), _group("Regularisation")
_images, _sync, _label = _group("Images"), _group("Synchronisation"), _group("Classic labels")
_splits = _group("Splits")
_running, _speed = _group("Running", affects_results=False), _group("Speed", affects_results=False)


@dataclass(frozen=True)
class Settings:
    model: str = _model("smallnet", "A name from `tune models`, timm:NAME, or module:callable.")
    dataset: str | None = _model(None, "A label for the run name. Unset: the model's usual dataset.")
    weights: str | None = _model(None, "A checkpoint or state dict to start from, for fine-tuning.")
    pretrained: bool = _model(False, "Start from the published weights, with a new head for other classes.")
    freeze: str | None = _model(
        None,
        "Keep layers as they start: `backbone` is all but the head; a layer's name, all up to its end.",
        if_true="backbone",
    )
    norm: str = _model("batch", "ResNets' normalisation: per GPU, or 32 groups.", choices=("batch", "group"))
    zero_last_gain: bool = _model(False, "Start each residual block's last normalisation gain at 0.")
    classifier_std: float | None = _model(None, "Draw the classifier with this deviation.", above=0)
    dropout: float | None = _model(None, "Replaces the model's own dropout rate.", at_least=0, below=1)
    drop_path: float | None = _model(
        None, "Stochastic depth: the last block's chance to be skipped. Unset: its own.", at_least=0, below=1
    )
    seed: int = _model(0, "Decides weights, data order and augmentation.", at_least=0, below=2**32)

    epoch: int = _batch(100, "Epochs to train.", at_least=1)
    batch_size: int = _batch(64, "Images per update, over all GPUs and accumulation.", at_least=1)
    batch_per_gpu: int | None = _batch(
        None, "In place of batch_size: the total is this x GPUs x accumulate.", at_least=1
    )
    accumulate: int = _batch(1, "Each GPU takes its share of a batch in this many passes.", at_least=1)
    max_steps: int | None = _batch(None, "End each epoch after this many updates.", at_least=1)

    lr_value: float = _rate(0.1, "Initial learning rate.", above=0)
    lr_base_batch: int | None = _rate(None, "Scale the rate by total batch / this.", at_least=1)
    step_type: str = _rate("fixedStep2", "The schedule.", choices=SCHEDULES)
    lr_gamma: float = _rate(0.9, "Decay factor.", above=0)
    lr_gamma_freq: int = _rate(1, "Epochs between decays.", at_least=1)
    milestones: list[int] = _rate([30, 60, 80], "For `schedule`: decay after these epochs.", at_least=1)
    rates: list[float] = _rate([], "For `specified`: one rate per epoch.", at_least=0)
    warmup_epochs: float = _rate(0.0, "Raise the rate linearly over this many epochs.", at_least=0)
    warmup_from: float | None = _rate(
        None, "Where warm-up starts. Unset: lr_value if the rate is scaled, else 0.", at_least=0
    )

    optimizer: str = _optimiser("sgd", "The update rule.", choices=("sgd", "adamw", "rmsprop"))
    momentum: float = _optimiser(0.9, "Momentum; AdamW's first beta.", at_least=0, below=1)
    nesterov: bool = _optimiser(False, "Nesterov momentum, for SGD.")
    beta2: float | None = _optimiser(
        None, "Decay of squared gradients. Unset: AdamW 0.999, RMSprop 0.9.", at_least=0, below=1
    )
    eps: float | None = _optimiser(None, "Added to the divisor. Unset: AdamW 1e-8, RMSprop 0.0316.", above=0)
    weight_decay: float = _optimiser(4e-05, "Weight decay.", at_least=0)
    weight_decay_on: str = _optimiser(
        "all",
        "What decays: everything, convolution and linear weights, or those and normalisation layers.",
        choices=("all", "weights", "weights_and_norms"),
    )
    clip_grad: float | None = _optimiser(None, "Largest norm of the whole gradient.", above=0)

    label_smoothing: float = _regular(0.0, "Share of the target spread evenly.", at_least=0, below=1)
    mixup: float = _regular(0.0, "Mixup's alpha; 0 is off.", at_least=0)
    cutmix: float = _regular(0.0, "CutMix's alpha; 0 is off. With both, each batch gets one.", at_least=0)
    ema: float = _regular(0.0, "Validate a moving average with this decay; 0 is off.", at_least=0, below=1)

    val_fraction: float = _splits(
        0.0, "Validate on this share of each training class, and keep the test split.", at_least=0, below=1
    )
    subset: float = _splits(1.0, "Train on this share of each class.", above=0, at_most=1)

    image_size: int | None = _images(None, "Pixels a side. Unset: the model's own.", at_least=1)
    train_size: int | None = _images(None, "Train at this size, and validate at image_size.", at_least=1)
    start_size: int | None = _images(None, "Progressive resizing: begin at this size.", at_least=1)
    crop: str = _images(
        "auto",
        "Random resized crop, pad and crop, or none. `auto` goes by the dataset.",
        choices=("auto", "resized", "pad", "none"),
    )
    flip: bool | None = _images(None, "Mirror half of the images. Unset: goes by the dataset.")
    min_area: float = _images(0.08, "Least share of the image in a resized crop.", above=0, at_most=1)
    color_jitter: float = _images(
        0.0, "Jitter of brightness, contrast and saturation.", at_least=0, at_most=1
    )
    lighting: float = _images(0.0, "Deviation of PCA lighting noise.", at_least=0)
    augment: str = _images("none", "RandAugment or TrivialAugment.", choices=("none", "rand", "trivial"))
    rand_magnitude: int = _images(9, "Strength of RandAugment's two operations.", at_least=0, at_most=30)
    random_erase: float = _images(0.0, "Chance that a rectangle is blanked out.", at_least=0, at_most=1)
    val_crop: float = _images(0.875, "Share of the shorter side that validation keeps.", above=0, at_most=1)
    interpolation: str = _images("bilinear", "How images are resized.", choices=("bilinear", "bicubic"))
    fake: bool = _images(False, "Train on random images, for timing.")

    sync: str = _sync("bsp", "How ranks share what they learn.", choices=("bsp", "easgd", "ps"))
    easgd_period: int = _sync(10, "Steps between a worker's exchanges with the centre.", at_least=1)
    easgd_alpha: float = _sync(0.5, "How far worker and centre move in an exchange.", above=0, at_most=1)

    init_decay: float = _label(0.9, "Only part of the name.", label_only=True)
    track_size: int = _label(0, "Only part of the name.", label_only=True)
    drop_back: bool = _label(False, "Only part of the name.", label_only=True)

    data: str | None = _running(None, "The dataset: a folder, an archive, or `digits`.")
    pretrained_dir: str | None = _running(
        None, "Where `pretrained` keeps its weights. Unset: with the sweep, or in the library's cache."
    )
    device: str = _running("auto", "Where to train.", choices=("auto", "cuda", "cpu"))
    validation: str = _running(
        "distributed",
        "Who validates: all ranks, rank 0, or nobody (see `tune eval --follow`).",
        choices=("distributed", "master", "none"),
    )
    checkpoint_seconds: float = _running(600.0, "Also save this often within an epoch.", above=0)
    keep_checkpoints: int = _running(0, "Also keep this many of the last epochs' checkpoints.", at_least=0)
    tensorboard: bool = _running(False, "Write TensorBoard events into the output folder.")

    workers: int | None = _speed(None, "Loader threads per rank. Unset: from the cores.", at_least=0)
    decoder: str = _speed(
        "auto", "Where training JPEGs are decoded. `auto` is the CPU.", choices=("auto", "cpu", "nvjpeg")
    )
    servers: int | None = _speed(None, "For `ps`: how many ranks also serve. Unset: all.", at_least=1)
    precision: str = _speed(
        "auto",
        "`auto` is bf16 on GPUs that have it, fp16 on V100 and T4, else fp32.",
        choices=("auto", "fp32", "bf16", "fp16"),
    )
    channels_last: bool = _speed(True, "Keep activations in channels-last order.")
    cuda_graph: str = _speed(
        "auto",
        "Replay the step from a CUDA graph. `auto`: except for your own model, and `bsp` between nodes.",
        choices=("auto", "always", "never"),
    )
    compile: str = _speed(
        "auto",
        "Use torch.compile. `auto`: on a GPU, when the trial is long enough to repay it.",
        choices=("auto", "always", "never"),
    )

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Settings":
        """Checked settings from flags' texts or JSON values; what is missing takes its default."""
        parsed = {}
        for name, value in values.items():
            if name not in SETTINGS:
                raise UserError(f"{name} is not a setting of the trainer{did_you_mean(name, SETTINGS)}")
            try:
                parsed[name] = SETTINGS[name].parse(value)
            except UserError as error:
                raise UserError(f"{name}: {error}") from None
        check_together(parsed)
        return cls(**parsed)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    @property
    def varies_size(self) -> bool:
        return bool(self.start_size or self.train_size)

    def identity(self) -> dict[str, Any]:
        """The values that name a trial."""
        return {name: getattr(self, name) for name, setting in SETTINGS.items() if setting.affects_results}


def _declared(declaration: Field[Any]) -> Setting:
    kind: Any = (get_args(declaration.type) or [declaration.type])[0]
    default = declaration.default if declaration.default_factory is MISSING else declaration.default_factory()
    is_list = get_origin(declaration.type) is list
    return Setting(declaration.name, kind, default, is_list=is_list, **declaration.metadata)


SETTINGS: dict[str, Setting] = {declaration.name: _declared(declaration) for declaration in fields(Settings)}
DEFAULTS: dict[str, Any] = {name: setting.default for name, setting in SETTINGS.items()}


class Conflict(UserError):
    """Values that contradict each other. `keys` names them, the likeliest culprit first."""

    def __init__(self, keys: list[str], message: str) -> None:
        super().__init__(message)
        self.keys = keys


def check_together(values: Mapping[str, Any]) -> None:
    """Refuse parsed values that contradict each other. What is missing counts as its default."""
    given = DEFAULTS | dict(values)
    model, batch = given["model"], given["batch_size"]
    catalogue.check_model(model)
    if given["batch_per_gpu"] and batch != DEFAULTS["batch_size"]:
        message = "batch_size is a total and batch_per_gpu replaces it; give only one of them"
        raise Conflict(["batch_size", "batch_per_gpu"], message)
    if not given["batch_per_gpu"] and given["accumulate"] > batch:
        message = f"accumulate is {given['accumulate']} but a batch has {batch} images; lower it"
        raise Conflict(["accumulate"], message)
    if given["step_type"] == "specified" and len(given["rates"]) < given["epoch"]:
        need = f"step_type specified needs a rate for each of {given['epoch']} epochs"
        message = f"{need}, but rates has {len(given['rates'])}; add rates or lower epoch"
        raise Conflict(["step_type", "rates", "epoch"], message)
    if given["step_type"] == "plateau2" and given["validation"] == "none":
        message = "step_type plateau2 follows the validation loss; set validation to distributed"
        raise Conflict(["step_type", "validation"], message)
    if given["norm"] == "group" and not catalogue.takes_group_norm(model):
        raise Conflict(["norm"], f"norm group is for ResNets, and {model} is none; set norm to batch")
    if given["start_size"] and given["image_size"] and given["start_size"] > given["image_size"]:
        message = f"start_size is above image_size, {given['image_size']}; lower it"
        raise Conflict(["start_size", "image_size"], message)
    if given["sync"] == "easgd" and given["ema"]:
        message = "sync easgd validates its centre, which is an average already; set ema to 0"
        raise Conflict(["sync", "ema"], message)
    _check_fine_tuning(given)


def _check_fine_tuning(given: Mapping[str, Any]) -> None:
    model = given["model"]
    if given["freeze"] and not (given["pretrained"] or given["weights"] or catalogue.is_users_own(model)):
        message = "freeze would keep random weights; set pretrained or weights in the same case"
        raise Conflict(["freeze"], message)
    if not given["pretrained"]:
        return
    if not catalogue.has_published_weights(model):
        message = (
            f"{model} has no published weights; give a file as weights, or a model such as timm:resnet18"
        )
        raise Conflict(["pretrained", "model"], message)
    for key in ("weights", "norm", "zero_last_gain"):
        if given[key] != DEFAULTS[key]:
            raise Conflict([key, "pretrained"], f"{key} would undo pretrained; give only one of them")


def can_extend(values: Mapping[str, Any]) -> bool:
    """Whether a longer run passes through the very states of a shorter one."""
    given = DEFAULTS | dict(values)
    return given["step_type"] not in STRETCHING_SCHEDULES and not given["start_size"]


def stream_key(values: Mapping[str, Any]) -> Hashable:
    """Trials with equal keys see the same batches, so one loader can feed them all."""
    given = DEFAULTS | dict(values)
    names = [name for name, setting in SETTINGS.items() if setting.group in ("Images", "Splits")]
    names += ["data", "device", "seed", "batch_size", "batch_per_gpu", "max_steps"]
    if given["batch_per_gpu"]:
        names.append("accumulate")
    if given["start_size"]:
        names.append("epoch")
    model = given["model"]
    size = None if given["image_size"] else (catalogue.input_size(model), catalogue.input_size(model, 1))
    # Only the libraries know these models' sizes and normalisation.
    own_input = (model, given["pretrained"]) if given["pretrained"] or catalogue.timm_name(model) else None
    return (size, own_input, *(given[name] for name in names))
