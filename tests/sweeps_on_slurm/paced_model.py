"""A user's model that dawdles while a file exists, so that a test has time to disturb its training."""

import os
import time
from pathlib import Path

from torch import nn


class Paced(nn.Sequential):
    def forward(self, images):
        if self.training:
            is_held = Path(os.environ["STAGE"], "hold").exists()
            time.sleep(1 if is_held else float(os.environ.get("STEP_SECONDS", 0)))
        return super().forward(images)


def build(num_classes):
    features = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(3), nn.Flatten()]
    return Paced(*features, nn.Dropout(0.2), nn.Linear(72, num_classes))
