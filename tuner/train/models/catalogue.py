"""What can be said about a model from its name, without importing torch."""

import re
from dataclasses import dataclass

from tuner.common.errors import UserError, did_you_mean

TORCHVISION = """
    alexnet convnext_tiny convnext_small convnext_base convnext_large
    densenet121 densenet161 densenet169 densenet201
    efficientnet_b0 efficientnet_b1 efficientnet_b2 efficientnet_b3 efficientnet_b4 efficientnet_b5
    efficientnet_b6 efficientnet_b7 efficientnet_v2_s efficientnet_v2_m efficientnet_v2_l
    googlenet inception_v3 maxvit_t mnasnet0_5 mnasnet0_75 mnasnet1_0 mnasnet1_3
    mobilenet_v2 mobilenet_v3_small mobilenet_v3_large
    regnet_x_400mf regnet_x_800mf regnet_x_1_6gf regnet_x_3_2gf regnet_x_8gf regnet_x_16gf regnet_x_32gf
    regnet_y_400mf regnet_y_800mf regnet_y_1_6gf regnet_y_3_2gf regnet_y_8gf regnet_y_16gf regnet_y_32gf
    regnet_y_128gf resnet18 resnet34 resnet50 resnet101 resnet152
    resnext50_32x4d resnext101_32x8d resnext101_64x4d
    shufflenet_v2_x0_5 shufflenet_v2_x1_0 shufflenet_v2_x1_5 shufflenet_v2_x2_0 squeezenet1_0 squeezenet1_1
    swin_t swin_s swin_b swin_v2_t swin_v2_s swin_v2_b
    vgg11 vgg11_bn vgg13 vgg13_bn vgg16 vgg16_bn vgg19 vgg19_bn
    vit_b_16 vit_b_32 vit_l_16 vit_l_32 vit_h_14 wide_resnet50_2 wide_resnet101_2
""".split()  # noqa: SIM905
EFFICIENTNET_SIZES = (224, 240, 260, 300, 380, 456, 528, 600)
EFFICIENTNETS = [f"efficientnet-b{number}" for number in range(8)]
IMAGENET = sorted([*TORCHVISION, *EFFICIENTNETS, "mobilenetv2"])
CIFAR = ["resnet20", "resnet56", "resnet110", "preresnet110", "preresnet164", "wrn-16-4", "wrn-28-10"]
TIMM = "timm:"
LISTED = [*IMAGENET, *CIFAR, "smallnet"]

_SIZES = {
    **{f"efficientnet{mark}b{n}": size for n, size in enumerate(EFFICIENTNET_SIZES) for mark in "-_"},
    **{f"swin_v2_{letter}": 256 for letter in "tsb"},
    "inception_v3": 299,
}


@dataclass(frozen=True)
class CifarShape:
    family: str  # resnet, preresnet or wrn
    depth: int
    width: int = 1

    @property
    def bottleneck(self) -> bool:
        return self.family == "preresnet" and self.depth >= 164 and (self.depth - 2) % 9 == 0

    @property
    def outer_layers(self) -> int:
        """Layers that the depth counts outside the blocks."""
        return 4 if self.family == "wrn" else 2

    @property
    def blocks_per_stage(self) -> float:
        return (self.depth - self.outer_layers) / (9 if self.bottleneck else 6)


def cifar_shape(name: str) -> CifarShape | None:
    """The shape of a CIFAR network by its name. `resnet50` is torchvision's; `cifar_resnet50` is ours."""
    if name in TORCHVISION:
        return None
    if match := re.fullmatch(r"(?:cifar_)?(resnet|preresnet)([1-9][0-9]{0,4})", name):
        return CifarShape(match[1], int(match[2]))
    if match := re.fullmatch(r"wrn[-_]?([1-9][0-9]{0,3})[-_]([1-9][0-9]{0,2})", name):
        return CifarShape("wrn", int(match[1]), int(match[2]))
    return None


def timm_name(name: str) -> str | None:
    return name.removeprefix(TIMM) if name.startswith(TIMM) else None


def has_published_weights(name: str) -> bool:
    return name in IMAGENET or bool(timm_name(name))


def weights_file_name(name: str) -> str:
    return name.replace(TIMM, "timm-") + ".pt"


def is_users_own(name: str) -> bool:
    if name.startswith(TIMM):
        return False
    module, _, attribute = name.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *attribute.split(".")])


def check_model(name: str) -> None:
    if name in LISTED or is_users_own(name):
        return
    if name.startswith(TIMM):  # only timm knows its names
        if not re.fullmatch(r"\w[\w.-]*", name.removeprefix(TIMM)):
            raise UserError(f"there is no model {name}; give a name such as timm:resnet18.a1_in1k")
        return
    shape = cifar_shape(name)
    if shape is None:
        hint = (
            did_you_mean(name, LISTED)
            or "; `tune models` lists them; others are timm:NAME or module:callable"
        )
        raise UserError(f"there is no model {name}{hint}")
    if shape.blocks_per_stage < 1 or not shape.blocks_per_stage.is_integer():
        lower = 6 * max(1, (shape.depth - shape.outer_layers) // 6) + shape.outer_layers
        rule = f"a CIFAR {shape.family}'s depth is 6n+{shape.outer_layers}, such as {lower} or {lower + 6}"
        raise UserError(f"there is no model {name}: {rule}{did_you_mean(name, LISTED)}")


def dataset_of(model: str) -> str:
    """The label that a run name gets when `dataset` is unset."""
    if model == "smallnet":
        return "Digits"
    if is_users_own(model):
        return "Custom"
    return "CIFAR10" if cifar_shape(model) else "ImageNet"


def input_size(model: str, native_size: int | None = None) -> int:
    """A model's input, in pixels a side. Small networks and users' own take small images as they come."""
    if model == "smallnet" or cifar_shape(model):
        return native_size or 32
    if is_users_own(model):
        return native_size or 224
    return _SIZES.get(model, 224)


def takes_group_norm(model: str) -> bool:
    return "resne" in model or model == "smallnet" or is_users_own(model) or cifar_shape(model) is not None
