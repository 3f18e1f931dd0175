"""A network that learns small images in seconds on a CPU."""

from torch import Tensor, nn
from torch.nn import functional

GRID = 4  # the classifier sees this many positions a side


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
