import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.images import archive, class_folders, encoded, picture, write
from tuner.train.data.formats.layout import recognise
from tuner.train.data.scanning import broken_images
from tuner.train.data.sources import open_dataset
from tuner.train.errors import DataError


def contents(dataset):
    files = [split.read(index) for split in dataset.splits.values() for index in range(len(split))]
    return dataset.fingerprint, files


@pytest.mark.parametrize(
    ("name", "inside"), [("a.tar", "."), ("a.tar.gz", "wrapper"), ("a.tar.xz", "./a/b"), ("a.tar.bz2", ".")]
)
def test_an_archive_is_the_same_dataset_as_its_folder(photos, tmp_path, name, inside):
    path = archive(photos, tmp_path / name, inside)
    dataset = open_dataset(path)
    assert recognise(path) == dataset.kind == "tar"
    assert contents(dataset) == contents(open_dataset(photos))


def test_an_uncompressed_archive_is_read_in_place(photos, tmp_path):
    path = archive(photos, tmp_path / "a.tar")
    dataset = open_dataset(path, cache=tmp_path / "cache")
    assert dataset.train.locate(0).path == str(path)
    assert sum(file.stat().st_size for file in (tmp_path / "cache").iterdir()) < 4096


def test_imagenets_tar_of_tars_beside_its_validation_tar(photos, tmp_path):
    for folder in (photos / "train").iterdir():
        archive(folder, tmp_path / "classes" / f"{folder.name}.tar")
    archive(tmp_path / "classes", tmp_path / "data/ILSVRC2012_img_train.tar")
    archive(photos / "val", tmp_path / "data/val.tar.gz", "val")
    assert recognise(tmp_path / "data") == "tar"
    assert contents(open_dataset(tmp_path / "data")) == contents(open_dataset(photos))
    assert contents(open_dataset(tmp_path / "classes")) == contents(open_dataset(photos / "train"))


def test_hard_links_in_an_archive_are_followed(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "data")
    os.link(root / "train/ant/ant0.jpg", root / "train/bee/twin.jpg")
    assert contents(open_dataset(archive(root, tmp_path / "a.tar"))) == contents(open_dataset(root))


def test_names_in_an_archive_reach_nothing_outside_it(photos, tmp_path):
    outside = write(tmp_path / "outside.jpg", encoded(picture(1)))
    path, image = tmp_path / "deep/a.tar.gz", encoded(picture(2))
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as tar:
        tar.add(photos, ".")
        for name in ("../escaped.jpg", str(tmp_path / "absolute.jpg")):
            member = tarfile.TarInfo(name)
            member.size = len(image)
            tar.addfile(member, io.BytesIO(image))
        link = tarfile.TarInfo("train/ant/link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
    train = open_dataset(path, cache=tmp_path / "deep/cache").train
    assert train.read(train.names.index("ant/link.jpg")) == b""
    assert list(tmp_path.rglob("*.jpg")) == [outside]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.xz"])
def test_an_archive_cut_short_is_refused(photos, tmp_path, name):
    path = archive(photos, tmp_path / name)
    write(path, path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match="damaged or cut short"):
        open_dataset(path)
    assert not list((tmp_path / ".cache").glob(".tmp-*"))


def test_an_archive_cut_between_two_files_is_refused(photos, tmp_path):
    path = archive(photos, tmp_path / "a.tar")
    with tarfile.open(path) as tar:
        last = tar.getmembers()[-1].offset
    os.truncate(path, last)
    with pytest.raises(DataError, match="damaged or cut short"):
        open_dataset(path)


def zipped(folder, path, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder.parent))
        archive.writestr("__MACOSX/photos/train/ant/._ant0.jpg", b"stray")
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_is_read_in_place(photos, tmp_path, method):
    path = zipped(photos, tmp_path / "a.zip", method)
    for dataset in (open_dataset(path), open_dataset(path)):  # the second from the cached index
        assert recognise(path) == dataset.kind == "zip" and dataset.train.locate(0).path == str(path)
        assert contents(dataset) == contents(open_dataset(photos))


def test_damage_in_a_zip_is_named(photos, tmp_path):
    path = zipped(photos, tmp_path / "a.zip", zipfile.ZIP_STORED)
    data = bytearray(path.read_bytes())
    data[open_dataset(path).train.locate(3).offset + 900] ^= 1
    broken = broken_images(open_dataset(write(path, data)), lambda count: None)
    assert broken == {f"{path}/photos/train/ant/ant3.jpg": "damaged in the archive"}
    with pytest.raises(DataError, match="damaged or cut short"):
        open_dataset(write(path, data[:-100]))
    with pytest.raises(DataError, match="other than deflate; unpack it"):
        open_dataset(zipped(photos, path, zipfile.ZIP_BZIP2))


def test_a_replaced_archive_is_read_anew(photos, tmp_path):
    path = archive(photos, tmp_path / "a.tgz")
    open_dataset(path)
    archive(class_folders(tmp_path / "other", classes=("x", "y")), path)
    assert open_dataset(path).classes == ["x", "y"]


def test_ranks_that_start_together_unpack_once(photos, tmp_path):
    path, cache = archive(photos, tmp_path / "a.tar.xz"), tmp_path / "cache"
    code = (
        "import os, sys, pathlib; from tuner.train.data.sources import open_dataset;"
        "print(flush=True); input();"
        "dataset = open_dataset(sys.argv[1], cache=pathlib.Path(sys.argv[2]));"
        "print(dataset.fingerprint, os.stat(dataset.train.locate(0).path).st_ino)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    ranks = [subprocess.Popen([sys.executable, "-c", code, path, cache], **pipes) for _ in range(3)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.write("\n")
    answers = {rank.communicate()[0] for rank in ranks}
    (unpacked,) = cache.glob("*.tar")
    assert answers == {f"{open_dataset(photos).fingerprint} {unpacked.stat().st_ino}\n"}


def test_a_cache_that_cannot_be_written_is_named(photos, tmp_path):
    with pytest.raises(DataError, match="cannot write to the data cache .* TUNE_CACHE_DIR"):
        open_dataset(archive(photos, tmp_path / "a.tgz"), cache=write(tmp_path / "file", b"") / "cache")
