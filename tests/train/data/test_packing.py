import errno
import json
import os
import shutil
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support.batches import joined, levels, loader_for, train_epoch, validation
from tests.support.images import class_folders, encoded, picture, write
from tuner.train.data.dataset import IGNORED
from tuner.train.data.decode import decode, plain_jpeg
from tuner.train.data.formats.layout import recognise
from tuner.train.data.packing import pack
from tuner.train.data.sources import open_dataset
from tuner.train.errors import DataError

FORMAT_1 = Path(__file__).parents[2] / "fixtures/pack-1"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def spoil(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.fixture
def packed(photos, tmp_path):
    pack(open_dataset(photos), tmp_path / "pack", shard_images=5)
    return tmp_path / "pack"


@pytest.mark.parametrize("source", ["photos", "digits", "small", "bare"])
def test_a_pack_gives_the_very_batches_of_its_source(photos, tmp_path, source):
    small = class_folders(tmp_path / "small", side=32)
    path = {"photos": photos, "digits": "digits", "small": small, "bare": photos / "train"}[source]
    pack(open_dataset(path), tmp_path / "pack", shard_images=500)
    moved = (tmp_path / "pack").rename(tmp_path / "moved")
    ours, theirs = open_dataset(moved, hold_out=True), open_dataset(path, hold_out=True)
    assert (recognise(moved), ours.fingerprint, ours.classes) == ("pack", theirs.fingerprint, theirs.classes)
    for batches in (train_epoch, validation):
        torch.testing.assert_close(
            batches(ours, batch_size=99), batches(theirs, batch_size=99), atol=0, rtol=0
        )


def test_resizing_shrinks_only_what_is_larger(photos, tmp_path):
    source = open_dataset(photos)
    pack(source, tmp_path / "pack", max_side=150)
    resized = open_dataset(tmp_path / "pack")
    for index in range(len(source.train)):
        before, after = (
            np.array(decode(dataset.train.read(index)).shape[:2]) for dataset in (source, resized)
        )
        assert after == pytest.approx(before * min(1, 150 / before.max()), abs=0.5)
    assert resized.fingerprint == source.fingerprint
    assert np.abs(levels(validation(resized)[0]) - levels(validation(source)[0])).mean() < 1.5


def test_odd_images_become_plain_and_broken_ones_keep_their_place(photos, tmp_path):
    root, image = shutil.copytree(photos, tmp_path / "data"), picture(5)
    write(root / "val/ant/cmyk.jpg", encoded(image.convert("CMYK")))
    write(root / "val/ant/png.JPEG", encoded(image, "PNG"))
    write(root / "val/bee/cut.jpg", encoded(image)[:1500])
    result = pack(open_dataset(root), tmp_path / "pack")
    assert list(result.broken) == ["val/bee/cut.jpg"] and "truncated" in result.broken["val/bee/cut.jpg"]
    dataset = open_dataset(tmp_path / "pack")
    assert sum(plain_jpeg(dataset.val.read(index)) is not None for index in range(9)) == 8
    with loader_for(dataset) as loader:
        images, labels = joined(loader.val_batches())
    assert labels.tolist() == [0, 0, 0, 0, 1, 1, IGNORED, 2, 2]
    assert loader.broken == {f"{tmp_path}/pack/val/bee/cut.jpg"}
    assert np.abs(levels(images) - levels(validation(open_dataset(root))[0])).mean() < 0.5


def test_tar_unpacks_the_shards_into_class_folders(packed, photos, tmp_path):
    (tmp_path / "out").mkdir()
    for shard in packed.glob("*.tar"):
        subprocess.run(["tar", "-xf", shard, "-C", tmp_path / "out"], check=True)
    torch.testing.assert_close(train_epoch(open_dataset(tmp_path / "out")), train_epoch(open_dataset(photos)))


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), DataError)],
)
def test_an_interrupted_pack_is_refused_and_then_continued(photos, packed, tmp_path, fault, raised):
    folder, left = tmp_path / "again", iter(range(12))

    def advance(count):
        if next(left, None) is None:
            raise fault

    with pytest.raises(raised):
        pack(open_dataset(photos), folder, shard_images=5, advance=advance)
    write(folder / ".tmp-0123456789abcdef", b"what a kill leaves")
    with pytest.raises(DataError, match="packing has not finished; repeat"):
        recognise(folder)
    assert pack(open_dataset(photos), folder, threads=1).reused == 10
    assert files_in(folder) == files_in(packed)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard, index: spoil(shard, 2000), "ant/ant5.jpg does not match its checksum"),
        (lambda shard, index: spoil(shard, index["offset"]), "its index does not match its checksum"),
        (lambda shard, index: os.truncate(shard, 3000), "has 3,000 bytes instead of"),
        (lambda shard, index: shard.unlink(), "is missing from the pack"),
    ],
)
def test_damage_is_named_and_packing_again_mends_it(photos, packed, damage, message):
    whole = files_in(packed)
    damage(
        packed / "train-00001.tar", json.loads(whole["pack.json"])["splits"]["train"]["shards"][1]["index"]
    )
    with pytest.raises(DataError, match=f"train-00001.tar: {message}"):
        train_epoch(open_dataset(packed))
    assert pack(open_dataset(photos), packed).reused == 19
    assert files_in(packed) == whole


def test_nothing_else_is_overwritten(photos, packed, tmp_path):
    before = files_in(packed)
    for dataset, options in ((open_dataset(photos), {"max_side": 99}), (open_dataset(photos / "val"), {})):
        with pytest.raises(DataError, match="holds a pack of other images, or with other options"):
            pack(dataset, packed, **options)
    assert files_in(packed) == before
    with pytest.raises(DataError, match="is not empty"):
        pack(open_dataset(photos), write(tmp_path / "mine/thesis.tex", b"").parent)


def test_memory_does_not_grow_with_the_image_bytes(tmp_path):
    write(tmp_path / "data/a/padded.jpg", encoded(picture(0), comment=b"x" * 60_000))
    dataset = open_dataset(tmp_path / "data")
    dataset = replace(dataset, val=dataset.val.select(np.zeros(500, int)))
    tracemalloc.start()
    try:
        result = pack(dataset, tmp_path / "pack", threads=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.bytes > 30_000_000 > 10 * peak


def test_a_pack_of_format_1_opens_for_ever():
    """Never write this fixture again: it stands for the packs on users' disks."""
    dataset = open_dataset(FORMAT_1)
    assert (dataset.classes, dataset.native_size) == (["blue", "red"], None)
    assert dataset.train.labels.tolist() == [0, 0, 0, 1, 1]
    images, labels = validation(dataset)
    assert labels.tolist() == [0, 1]
    assert levels(images).mean((1, 2)) == pytest.approx(np.array([[20, 40, 200], [200, 40, 20]]), abs=3)
    assert sorted(train_epoch(dataset)[1].tolist()) == [IGNORED, 0, 0, 1, 1]


def test_a_newer_format_is_refused_by_name(photos, tmp_path):
    write(tmp_path / "pack.json", b'{"format": 2, "unknown": []}')
    for attempt in (recognise, open_dataset, lambda folder: pack(open_dataset(photos), folder)):
        with pytest.raises(DataError, match="has pack format 2, and this tune reads up to format 1; upgrade"):
            attempt(tmp_path)
