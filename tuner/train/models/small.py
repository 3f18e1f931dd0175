"""Networks for small images: the CIFAR ResNets (He et al. 2016; Zagoruyko 2016), and one for a CPU."""

from torch import Tensor, nn
from torch.nn import functional

from tuner.train.models.catalogue import CifarShape

GRID = 4  # SmallNet's classifier sees this many positions a side


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


def _norm_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU()]


class BasicBlock(nn.Module):
    """A residual block whose shortcut has no parameters: it skips pixels and pads channels with zeros."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.stride, self.padding = stride, (outputs - inputs) // 2

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(x)))))
        if self.padding:
            x = x[:, :, :: self.stride, :: self.stride]
            x = functional.pad(x, (0, 0, 0, 0, self.padding, self.padding))
        return functional.relu(x + residual)


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        inner = outputs // 4 if bottleneck else outputs
        self.entry = nn.Sequential(*_norm_relu(inputs))
        if bottleneck:
            layers = [_conv(inputs, inner, 1), *_norm_relu(inner), _conv(inner, inner, 3, stride)]
        else:
            layers = [_conv(inputs, inner, 3, stride)]
        layers += [*_norm_relu(inner), nn.Dropout(0.0), _conv(inner, outputs, 1 if bottleneck else 3)]
        self.branch = nn.Sequential(*layers)
        self.shortcut = _conv(inputs, outputs, 1, stride) if inputs != outputs or stride != 1 else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.entry(x)
        return self.branch(active) + (x if self.shortcut is None else self.shortcut(active))


class CifarNet(nn.Module):
    def __init__(self, shape: CifarShape, num_classes: int) -> None:
        super().__init__()
        blocks: list[nn.Module] = []
        channels = 16
        for stage in range(3):
            outputs = 16 * 2**stage * shape.width * (4 if shape.bottleneck else 1)
            for index in range(int(shape.blocks_per_stage)):
                stride = 2 if stage > 0 and index == 0 else 1
                if shape.family == "resnet":
                    blocks.append(BasicBlock(channels, outputs, stride))
                else:
                    blocks.append(PreActivationBlock(channels, outputs, stride, shape.bottleneck))
                channels = outputs
        if shape.family == "resnet":
            self.features = nn.Sequential(_conv(3, 16, 3), *_norm_relu(16), *blocks)
        else:
            self.features = nn.Sequential(_conv(3, 16, 3), *blocks, *_norm_relu(channels))
        self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.features(x).mean((2, 3)))


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if x.shape[-1] > GRID:
            x = functional.max_pool2d(x, 2, ceil_mode=True)  # first, to leave a quarter of the work
        return functional.relu(self.norm(x))


class SmallNet(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.stages = nn.Sequential(Stage(3, 16), Stage(16, 32), Stage(32, 64))
        self.fc = nn.Linear(64 * GRID * GRID, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stages(x)
        if x.shape[-1] != GRID:
            x = functional.adaptive_avg_pool2d(x, GRID)
        return self.fc(x.flatten(1) / GRID)  # the division keeps the usual rates stable
