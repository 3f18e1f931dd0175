"""Generated images, and datasets made of them."""

import io
import tarfile

import numpy as np
from PIL import Image


def picture(seed, height=120, width=160):
    """Smooth blobs of colour with some grain: enough like a photograph for JPEG and for resizing."""
    random = np.random.RandomState(seed)
    blobs = Image.fromarray(random.randint(20, 236, (5, 6, 3), np.uint8)).resize(
        (width, height), Image.BICUBIC
    )
    grain = random.randint(-10, 11, (height, width, 1))
    return Image.fromarray((np.asarray(blobs) + grain).clip(0, 255).astype(np.uint8))


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def class_folders(root, counts=None, classes=("ant", "bee", "cat"), side=None):
    """`counts` images of each class in each split: photographs of various shapes, or squares of `side`."""
    seed = 0
    for split, count in (counts or {"train": 6, "val": 2}).items():
        for name in classes:
            for number in range(count):
                seed += 1
                shape = (side, side) if side else (100 + seed * 17 % 70, 100 + seed * 29 % 90)
                write(root / split / name / f"{name}{number}.jpg", encoded(picture(seed, *shape), quality=90))
    return root


def archive(folder, path, inside="."):
    compression = {".gz": "gz", ".tgz": "gz", ".xz": "xz", ".bz2": "bz2"}.get(path.suffix, "")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, f"w:{compression}") as tar:
        tar.add(folder, inside)
    return path
