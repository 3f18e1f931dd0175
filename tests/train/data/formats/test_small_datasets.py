import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.support.images import archive, write
from tuner.train.data.formats.layout import recognise
from tuner.train.data.sources import fake_dataset, open_dataset
from tuner.train.errors import DataError

PLANES = np.random.RandomState(0).randint(0, 256, (4, 3, 32, 32), np.uint8)
LABELS = [3, 0, 9, 3]
BATCHES = {10: [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"], 100: ["train", "test"]}
FASHION = Path("/usr/share/datasets/fashion-mnist")


def python2_pickle(key):
    """A batch as Python 2 and the NumPy of 2009 wrote it, opcode for opcode."""

    def text(data):
        return b"T" + struct.pack("<I", len(data)) + data

    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    array = empty + b"(K\x01K\x04M\x00\x0c\x86" + dtype + b"\x89" + text(PLANES.tobytes()) + b"tb"
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(key.encode()) + labels + b"u."


def cifar(folder, classes, version):
    names = [f"class{number}" for number in range(classes)]
    key = "labels" if classes == 10 else "fine_labels"
    if version == "binary":
        coarse = b"\x07" * (classes == 100)
        batch = b"".join(
            coarse + bytes([label]) + image.tobytes() for label, image in zip(LABELS, PLANES, strict=True)
        )
        write(
            folder / ("batches.meta.txt" if classes == 10 else "fine_label_names.txt"),
            "\n".join(names).encode(),
        )
    else:
        values = {b"data": PLANES.reshape(4, -1), key.encode(): LABELS}
        batch = python2_pickle(key) if version == "python 2" else pickle.dumps(values, version)
        meta = pickle.dumps({key.replace("labels", "label_names"): names}, 2)
        write(folder / ("batches.meta" if classes == 10 else "meta"), meta)
    for name in BATCHES[classes]:
        write(folder / (name + ".bin" * (version == "binary")), batch)
    return folder


@pytest.mark.parametrize("classes", [10, 100])
@pytest.mark.parametrize("version", ["binary", "python 2", 2, 5])
def test_cifar_as_a_folder_and_as_its_archive(tmp_path, classes, version):
    folder = cifar(tmp_path / "root/cifar-batches", classes, version)
    assert recognise(folder.parent) == f"cifar{classes}"
    for path in (folder, archive(folder, tmp_path / "cifar.tar.gz", folder.name)):
        dataset = open_dataset(path)
        assert (dataset.kind, dataset.native_size, dataset.classes[-1]) == (
            f"cifar{classes}",
            32,
            f"class{classes - 1}",
        )
        assert dataset.train.labels.tolist() == LABELS * (len(BATCHES[classes]) - 1)
        assert np.array_equal(dataset.val.pixels, PLANES.transpose(0, 2, 3, 1))


@pytest.mark.filterwarnings("ignore")
def test_the_python_2_pickle_here_is_one_that_numpy_reads():
    batch = pickle.loads(python2_pickle("labels"), encoding="latin1")
    assert np.array_equal(batch["data"], PLANES.reshape(4, -1))


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = cifar(tmp_path / "data", 10, 2)
    write(folder / "data_batch_3", pickle.dumps({"data": Trap()}))
    with pytest.raises(DataError, match="data_batch_3: asks to run posix.mkdir"):
        open_dataset(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("version", ["binary", "python 2"])
def test_damaged_and_missing_cifar_files_are_named(tmp_path, version):
    (path,) = cifar(tmp_path, 10, version).glob("data_batch_2*")
    os.truncate(path, 5000)
    with pytest.raises(DataError, match="data_batch_2.*: is cut short"):
        open_dataset(tmp_path)
    path.unlink()
    with pytest.raises(DataError, match="data_batch_2 is missing"):
        open_dataset(tmp_path)


def idx(folder, suffix, compress):
    for stem in ("train", "t10k"):
        write(
            folder / f"{stem}-images-idx3-ubyte{suffix}",
            compress(struct.pack(">4I", 0x803, 4, 32, 32) + PLANES[:, 0].tobytes()),
        )
        write(
            folder / f"{stem}-labels-idx1-ubyte{suffix}",
            compress(struct.pack(">2I", 0x801, 4) + bytes(LABELS)),
        )


@pytest.mark.parametrize(("suffix", "compress"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_idx_files(tmp_path, suffix, compress):
    idx(tmp_path / "FashionMNIST/raw", suffix, compress)
    dataset = open_dataset(tmp_path)
    assert (recognise(tmp_path), len(dataset.classes), dataset.flips) == ("idx", 10, False)
    assert np.array_equal(dataset.val.pixels[..., 0], PLANES[:, 0])
    assert dataset.train.labels.tolist() == LABELS


def test_other_pixels_under_the_same_names_and_labels_are_another_dataset(tmp_path):
    idx(tmp_path, "", bytes)
    before, images = open_dataset(tmp_path).fingerprint, tmp_path / "train-images-idx3-ubyte"
    write(images, images.read_bytes()[:-9] + bytes(9))
    assert open_dataset(tmp_path).fingerprint != before


def test_damaged_and_missing_idx_files_are_named(tmp_path):
    idx(tmp_path, ".gz", gzip.compress)
    os.truncate(tmp_path / "t10k-images-idx3-ubyte.gz", 999)
    with pytest.raises(DataError, match="t10k-images-idx3-ubyte.gz: is cut short"):
        open_dataset(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(DataError, match="train-labels-idx1-ubyte.gz is missing"):
        open_dataset(tmp_path)


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_the_real_fashion_mnist():
    dataset = open_dataset(FASHION)
    assert dataset.train.pixels.shape == (60000, 28, 28, 1)
    assert np.bincount(dataset.val.labels).tolist() == [1000] * 10
    assert dataset.train.pixels.mean() / 255 == pytest.approx(0.286, abs=0.001)


def test_the_embedded_digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = open_dataset("digits")
    assert (recognise("digits"), len(dataset.train), len(dataset.val), dataset.native_size) == (
        "digits",
        1435,
        362,
        8,
    )
    train, val = (split.pixels.reshape(-1, 64).astype(float) for split in (dataset.train, dataset.val))
    nearest = ((train**2).sum(1) - 2 * val @ train.T).argmin(1)
    assert (dataset.train.labels[nearest] == dataset.val.labels).mean() > 0.97
    idx(tmp_path / "digits", "", bytes)
    assert open_dataset("digits").kind == "idx"


def test_fake_data_of_imagenets_size_is_small():
    dataset = fake_dataset(64, 1000, 1_281_167, 50_000)
    assert (len(dataset.train), len(dataset.val), len(dataset.classes)) == (1_281_167, 50_000, 1000)
    assert dataset.train.pixels.nbytes < 4_000_000
