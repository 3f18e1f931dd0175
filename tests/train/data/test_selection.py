import numpy as np
import pytest

from tuner.train.data.dataset import Dataset, PixelSplit
from tuner.train.data.preview import preview
from tuner.train.data.selection import for_training


def numbered(counts, first=0):
    """Each image's one pixel is its number."""
    labels = np.random.RandomState(0).permutation(np.repeat(np.arange(len(counts)), counts))
    return PixelSplit(np.arange(first, first + len(labels)).reshape(-1, 1, 1, 1), labels)


def numbers(split):
    return set(split.pixels.ravel().tolist())


def data(**options):
    return Dataset("idx", list("abcd"), numbered([200, 40, 2, 1]), numbered([3] * 4, 1000), 1, "f", **options)


def test_val_fraction_is_stratified_apart_from_training_and_frees_the_test_split():
    whole = data(val_is_test=True)
    chosen = for_training(whole, 0.1)
    assert np.bincount(chosen.val.labels, minlength=4).tolist() == [20, 4, 1, 0]
    assert numbers(chosen.train) == numbers(whole.train) - numbers(chosen.val)
    assert chosen.test is whole.val and not chosen.val_is_test and not chosen.notes
    assert "Set val_fraction" in for_training(whole).notes[0]


def test_a_test_split_of_its_own_stays_the_test_split():
    whole = data(test=numbered([1] * 4, 2000))
    assert for_training(whole, 0.1).test is for_training(whole).test is whole.test


def test_subsets_nest_and_leave_validation_alone():
    small, large, full = (for_training(data(), 0.1, subset) for subset in (0.1, 0.5, 1))
    assert np.bincount(small.train.labels).tolist() == [18, 4, 1, 1]
    assert numbers(small.train) < numbers(large.train) < numbers(full.train)
    assert numbers(small.val) == numbers(full.val)
    assert (
        len({small.fingerprint, large.fingerprint, full.fingerprint}) == 3
    )  # decoded images are cached by it


def test_the_chosen_images_never_change():
    """A run that is continued, or tested, by a later release must find the same splits."""
    chosen = for_training(data(), 0.01, 0.01)
    assert (sorted(numbers(chosen.val)), sorted(numbers(chosen.train))) == (
        [77, 145, 218, 234],
        [66, 105, 154, 162, 164],
    )


@pytest.mark.parametrize(("seconds", "count"), [(60, 9), (-1, None)])
def test_a_preview_gives_up_in_time(photos, seconds, count):
    dataset = preview(str(photos), 0, 0.5, seconds)
    assert (dataset and len(dataset.train)) == count
