import io
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.support.batches import joined, levels, loader_for, train_epoch, validation
from tests.support.images import class_folders, encoded, picture, write
from tuner.train.data.dataset import IGNORED
from tuner.train.data.decode import decode, decode_part, plain_jpeg
from tuner.train.data.sources import open_dataset
from tuner.train.errors import BrokenImage, DataError

IMAGE = picture(1)
GREY = IMAGE.convert("L")
JPEG = encoded(IMAGE, quality=95)
BROKEN = {"empty.jpg": b"", "cut.jpg": JPEG[: len(JPEG) // 2], "page.jpg": b"<html>404</html>"}
BROKEN["cut.png"] = encoded(IMAGE, "PNG")[:2000]


def turned(orientation, undo):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(IMAGE.transpose(undo), quality=95, exif=exif)


ODD = {
    "cmyk": (encoded(IMAGE.convert("CMYK"), quality=95), IMAGE),
    "grey": (encoded(GREY, quality=95), GREY),
    "progressive": (encoded(IMAGE, quality=95, progressive=True), IMAGE),
    "rgb not ycbcr": (encoded(IMAGE, quality=95, keep_rgb=True), IMAGE),
    "rotated": (turned(6, Image.ROTATE_90), IMAGE),
    "mirrored": (turned(2, Image.FLIP_LEFT_RIGHT), IMAGE),
    "trailing bytes": (JPEG + b"\0" * 9, IMAGE),
    "png": (encoded(IMAGE, "PNG"), IMAGE),
    "16 bits": (encoded(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG"), GREY),
    "palette": (encoded(IMAGE.quantize(), "PNG", transparency=bytes(range(256))), IMAGE.quantize()),
    "alpha": (encoded(Image.merge("RGBA", [*IMAGE.split(), GREY]), "PNG"), IMAGE),
    "grey and alpha": (encoded(GREY.convert("LA"), "PNG"), GREY),
    "1 bit": (encoded(GREY.convert("1"), "PNG"), GREY.convert("1")),
}


def difference(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def both_splits(root):
    dataset = open_dataset(root)
    return replace(dataset, train=dataset.val)


@pytest.mark.parametrize("name", ODD)
def test_odd_images_load_like_their_plain_twins(tmp_path, either_decoder, name):
    data, expected = ODD[name]
    assert difference(decode(data), expected.convert("RGB")) < 3
    write(tmp_path / "odd/class/a.JPEG", data)
    write(tmp_path / "plain/class/a.png", encoded(expected.convert("RGB"), "PNG"))
    odd, plain = (both_splits(tmp_path / folder / ".") for folder in ("odd", "plain"))
    for batches in (train_epoch, validation):
        assert difference(levels(batches(odd)[0]), levels(batches(plain)[0])) < 3


def test_real_odd_images(real_data, either_decoder):
    files = [path for path in (real_data / "odd-images").iterdir() if path.is_file()]
    assert len(files) == 13
    for path in files:
        image = ImageOps.exif_transpose(Image.open(path))
        if path.name == "grey-16bit.png":
            image = Image.fromarray((np.asarray(image) / 257).astype(np.uint8))
        assert difference(decode(path.read_bytes()), image.convert("RGBA").convert("RGB")) < 1, path.name


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_decoding_only_down_to_a_crop_changes_no_pixel(either_decoder, subsampling):
    data = encoded(picture(2, 101, 77), subsampling=subsampling, restart_marker_rows=2)
    whole = np.asarray(Image.open(io.BytesIO(data)))
    for bottom in range(4, 102):
        assert np.array_equal(
            decode_part(data, plain_jpeg(data), (3, 5, bottom, 70), 1), whole[3:bottom, 5:70]
        )


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_decoding_at_a_smaller_scale(either_decoder, shrink):
    data = encoded(picture(3, 803, 1001), quality=95)
    expected = Image.open(io.BytesIO(data)).reduce(shrink, (160, 80, 1000, 720))
    assert difference(decode_part(data, plain_jpeg(data), (80, 160, 720, 1000), shrink), expected) < 3


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(2, 700), st.integers(0, 255))
def test_a_damaged_header_gives_an_image_or_is_called_broken(at, value):
    data = bytearray(turned(1, Image.ROTATE_180))
    data[at] = value
    data = bytes(data)
    try:
        if header := plain_jpeg(data):
            assert decode_part(data, header, (0, 0, header.height, header.width), 1).shape[2] == 3
        assert decode(data).shape[2] == 3
    except BrokenImage as error:
        assert str(error)


@pytest.mark.parametrize("side", [None, 32], ids=["photographs", "small images"])
def test_broken_files_are_named_and_counted(tmp_path, either_decoder, side):
    root = class_folders(tmp_path / "data", side=side)
    names = set()
    for split in ("train", "val"):
        folder = root / split / "bee"
        names |= {str(write(folder / name, data)) for name, data in BROKEN.items()}
        (folder / "dangling.jpg").symlink_to(tmp_path / "gone")
        os.mkfifo(folder / "pipe.jpg")
        names |= {str(folder / "dangling.jpg"), str(folder / "pipe.jpg")}
    with loader_for(open_dataset(root)) as loader:
        for batches, good in ((loader.train_batches(0), 18), (loader.val_batches(), 6)):
            images, labels = joined(batches)
            assert ((labels != IGNORED).sum(), (labels == IGNORED).sum()) == (good, 6)
            assert images.isfinite().all()
        assert loader.broken == names


def test_data_that_disappears_stops_the_run(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "data")
    dataset = open_dataset(root)
    shutil.rmtree(root)
    with pytest.raises(DataError, match="no image of a whole batch can be read"):
        train_epoch(dataset, batch_size=16)
