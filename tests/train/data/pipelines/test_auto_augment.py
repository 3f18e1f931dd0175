from collections import Counter

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, RandAugment, RandomErasing, TrivialAugmentWide
from torchvision.transforms.autoaugment import _apply_op

from tests.support.images import picture
from tuner.train.data.loader import Loader
from tuner.train.data.pipelines import auto_augment
from tuner.train.data.pipelines.batch import ERASE, OPERATIONS, Augment, draw
from tuner.train.data.pipelines.transforms import erased_boxes
from tuner.train.data.sources import open_dataset

SPACES = {
    "rand": RandAugment()._augmentation_space(31, (40, 56)),
    "trivial": TrivialAugmentWide()._augmentation_space(31),
}


@pytest.mark.parametrize("kind", SPACES)
def test_every_operation_gives_torchvisions_pixels(kind):
    image = picture(1, 40, 56)
    assert tuple(SPACES[kind]) == auto_augment.NAMES
    for name, (magnitudes, is_signed) in SPACES[kind].items():
        for level, sign in [(0, 1), (9, -1), (22, 1), (29, -1)]:
            magnitude = (float(magnitudes[level]) if magnitudes.ndim else 0.0) * (sign if is_signed else 1)
            theirs = _apply_op(image, name, magnitude, InterpolationMode.BILINEAR, None)
            ours = auto_augment.apply(image, name, level, sign, Augment(augment=kind))
            assert np.abs(np.asarray(ours, int) - np.asarray(theirs)).mean() < 0.2, (name, level)


@pytest.mark.parametrize(("kind", "each", "levels"), [("rand", 2, {9}), ("trivial", 1, set(range(31)))])
def test_operations_are_chosen_evenly(kind, each, levels):
    draws = draw(0, 0, np.arange(4200))[:, OPERATIONS]
    chosen = [choice for row in draws for choice in auto_augment.choose(Augment(augment=kind), row)]
    names, found_levels, signs = zip(*chosen, strict=True)
    assert list(Counter(names).values()) == pytest.approx([300 * each] * 14, rel=0.2)
    assert set(found_levels) == levels and abs(np.mean(signs)) < 0.05


def test_erased_boxes_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    image = torch.zeros(1, 32, 32)
    theirs = np.array(
        [RandomErasing.get_params(image, (0.02, 0.33), (0.3, 3.3), [0])[:4] for _ in range(2000)]
    )
    boxes = erased_boxes(draw(0, 0, np.arange(8000))[:, ERASE], 0.25, 32, 32)
    boxes = boxes[boxes[:, 2] > boxes[:, 0]]
    ours = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    assert len(ours) == pytest.approx(2000, rel=0.07) and boxes.max() == 32
    np.testing.assert_allclose([ours.mean(0), ours.std(0)], [theirs.mean(0), theirs.std(0)], atol=0.6)


@pytest.mark.parametrize("options", [{"augment": "rand"}, {"augment": "trivial"}, {"random_erase": 1}])
@pytest.mark.parametrize("small", [True, False])
def test_they_change_training_alone_and_repeat_exactly(options, small, photos):
    def first_batches(threads=1, **changes):
        dataset = open_dataset("digits" if small else photos)
        loader = Loader(
            dataset, size=8 if small else 32, batch_size=16, augment=Augment(**changes), threads=threads
        )
        found = [next(batches)[0].clone() for batches in (loader.train_batches(0), loader.val_batches())]
        loader.close()
        return found

    (train, val), (again, _), (plain, plain_val) = (
        first_batches(**options),
        first_batches(2, **options),
        first_batches(),
    )
    assert train.equal(again) and val.equal(plain_val)
    assert (train != plain).flatten(1).any(1).sum() >= 8
