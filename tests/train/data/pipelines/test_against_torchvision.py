"""Our augmentation and preprocessing, against the reference that published recipes use."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import chisquare, ks_2samp
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from torchvision.transforms import functional as TF

from tests.support.batches import levels, spec_for, train_epoch, validation
from tests.support.images import encoded, picture, write
from tuner.train.data.dataset import Dataset, PixelSplit
from tuner.train.data.pipelines.batch import JITTER, LIGHTING, Augment, epoch_order
from tuner.train.data.pipelines.transforms import finish, jitter_draws, resample, resample_each
from tuner.train.data.sources import open_dataset

NORMALISE = [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
FILTERS = {"bilinear": T.InterpolationMode.BILINEAR, "bicubic": T.InterpolationMode.BICUBIC}


def same_distribution(ours, theirs):
    return all(ks_2samp(one, other).pvalue > 1e-3 for one, other in zip(ours.T, theirs.T, strict=True))


def ramp(height, width):
    """Red rises to the right and green downwards, so a sample shows where it was cut from."""
    across, down = np.meshgrid(np.linspace(30, 220, width), np.linspace(30, 220, height))
    return Image.fromarray(np.stack([across, down, np.full_like(down, 90)], axis=2).round().astype(np.uint8))


def signature(images):
    """Corners, extents (signed, for flips), colour and contrast of each image."""
    first, last = images[:, :, 0, 0], images[:, :, -1, -1]
    values = torch.cat(
        [first[:, :2], (last - first)[:, :2], images.mean((2, 3)), images.std((2, 3))[:, :2]], dim=1
    )
    return values.numpy() + np.random.RandomState(0).normal(0, 0.02, values.shape)  # blurs rounding to levels


@pytest.mark.parametrize("shape", [(375, 500), (500, 333), (80, 600)])
def test_crops_are_distributed_as_random_resized_crops(shape):
    def measures(boxes):
        top, left, height, width = np.array(boxes, float).T
        return np.stack([top, left, height, width, height * width, width / height], axis=1)

    torch.manual_seed(0)
    image = Image.new("L", shape[::-1])
    theirs = [T.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    for min_area, expected in ((0.08, True), (0.16, False)):
        spec = spec_for(6000, crop="resized", min_area=min_area)
        ours = [spec.window(row, *shape) for row in range(6000)]
        assert same_distribution(measures(ours), measures(theirs)) == expected


def test_the_whole_pipeline_is_statistically_torchvisions(tmp_path):
    path = write(tmp_path / "ramp/a.jpg", encoded(ramp(100, 130), quality=95))
    dataset = open_dataset(tmp_path)
    dataset = replace(dataset, train=dataset.val.select(np.zeros(1500, int)))
    # On tensors: on Pillow images each step of the jitter rounds down, which darkens them by a level or two.
    steps = [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor(), T.ColorJitter(0.4, 0.4, 0.4)]
    reference = T.Compose([*steps, NORMALISE[1]])
    torch.manual_seed(0)
    image = Image.open(path).convert("RGB")
    theirs = signature(torch.stack([reference(image) for _ in range(1500)]))

    def matches(**augment):
        images, _ = train_epoch(dataset, size=24, batch_size=100, augment=Augment(**augment))
        return same_distribution(signature(images), theirs)

    assert matches(color_jitter=0.4)
    assert not matches(color_jitter=0.25)
    assert not matches(color_jitter=0.4, flip=False)


@pytest.mark.parametrize("interpolation", FILTERS)
def test_each_crop_has_torchvisions_pixels(photos, either_decoder, interpolation):
    dataset = open_dataset(photos)
    images, _ = train_epoch(dataset, size=96, augment=Augment(interpolation=interpolation))
    spec = spec_for(18, 96, crop="resized", flip=True)
    for ours, sample in zip(levels(images), epoch_order(0, 0, 18), strict=True):
        image = Image.open(dataset.train.locate(sample).path)
        theirs = TF.resized_crop(
            image, *spec.window(sample, image.height, image.width), 2 * [96], FILTERS[interpolation]
        )
        assert np.abs(ours - np.asarray(TF.hflip(theirs) if spec.flips[sample] else theirs)).max() < 2.01


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("size", [20, 200])
@pytest.mark.parametrize("crop", ["resized", "none"])
def test_the_batched_resampler_has_torchvisions_pixels(interpolation, size, crop):
    pictures = [
        picture(seed, *shape) for seed, shape in enumerate([(90, 140), (150, 61), (1, 1), (90, 140), (7, 30)])
    ]
    spec = spec_for(len(pictures), size, crop=crop, flip=True, interpolation=interpolation)
    tensors = [TF.pil_to_tensor(image) for image in pictures]
    ours = resample_each(tensors, spec).numpy().astype(int)
    assert 0 < spec.flips.sum() < len(pictures)
    for row, image in enumerate(pictures):
        if crop == "resized":
            box = spec.window(row, image.height, image.width)
            theirs = TF.resized_crop(image, *box, [size, size], FILTERS[interpolation])
        else:
            theirs = TF.center_crop(TF.resize(image, int(size / 0.875), FILTERS[interpolation]), size)
        assert np.abs(ours[row] - np.asarray(TF.hflip(theirs) if spec.flips[row] else theirs)).max() <= 2
    stacked = resample(torch.stack([tensors[0], tensors[3]]), spec.part([0, 3]))
    assert np.abs(stacked.numpy() - ours[[0, 3]]).max() <= 1


def test_colour_jitter_is_torchvisions():
    spec = spec_for(60, crop="none", color_jitter=0.9)
    image = TF.pil_to_tensor(picture(0, 16, 16))
    ours = levels(finish(image.permute(1, 2, 0).expand(60, -1, -1, -1), spec))
    factors, orders = jitter_draws(spec.draws, 0.9)
    assert len(set(map(tuple, orders))) == 6
    for row, order in enumerate(orders):
        theirs = image / 255
        for step in order:
            theirs = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation)[step](
                theirs, factors[row, step]
            )
        assert np.allclose(ours[row], 255 * theirs.permute(1, 2, 0), atol=0.01)


def test_lighting_has_the_covariance_of_alexnets():
    spec = spec_for(20_000, crop="none", lighting=0.1)
    shifts = levels(finish(torch.zeros(20_000, 1, 1, 3, dtype=torch.uint8), spec))[:, 0, 0] / 255
    variances, directions = np.linalg.eigh(np.cov(shifts.T))
    assert np.sqrt(variances) == pytest.approx([0.00045, 0.00188, 0.02175], rel=0.03)
    assert np.abs(directions[:, 2]) == pytest.approx([0.5675, 0.5808, 0.5836], abs=0.005)
    assert np.abs(shifts.mean(0)).max() < 3e-4
    together = np.corrcoef(np.hstack([spec.draws[:, JITTER], spec.draws[:, LIGHTING]]).T)
    assert np.abs(together - np.eye(9)).max() < 0.03


def test_small_images_get_each_padded_crop_and_flip_equally_often():
    image = picture(0, 32, 32)
    padded = TF.pad(image, 4)
    crops = [TF.crop(padded, top, left, 32, 32) for top in range(9) for left in range(9)]
    counts = {variant.tobytes(): 0 for crop in crops for variant in (crop, TF.hflip(crop))}
    split = PixelSplit(np.array(image)[None], np.zeros(3000, np.int64))
    images, _ = train_epoch(Dataset("cifar10", ["a"], split, None, 32, ""), batch_size=500)
    for sample in levels(images).round().astype(np.uint8):
        counts[sample.tobytes()] += 1
    assert min(counts.values()) > 0 and chisquare(list(counts.values())).pvalue > 1e-3


def assert_validation_matches(folder, size, share, interpolation):
    steps = [T.Resize(int(size / share), FILTERS[interpolation]), T.CenterCrop(size), *NORMALISE]
    reference = ImageFolder(folder, T.Compose(steps))
    images, labels = validation(
        open_dataset(folder), size=size, augment=Augment(val_crop=share, interpolation=interpolation)
    )
    difference = np.abs(levels(images) - levels(torch.stack([image for image, _ in reference])))
    assert labels.tolist() == reference.targets
    assert difference.max() < 2.01 and difference.mean() < 0.05


@pytest.mark.parametrize("recipe", [(224, 0.875, "bilinear"), (64, 0.95, "bicubic"), (33, 1.0, "bilinear")])
def test_validation_is_resize_and_centre_crop(photos, either_decoder, recipe):
    assert_validation_matches(photos / "train", *recipe)


def test_validation_of_real_photographs(real_data):
    assert_validation_matches(real_data / "imagenet-sample/val", 224, 0.875, "bilinear")
