import shutil
import subprocess
import sys

import pytest

from tests.support.images import archive, class_folders, encoded, picture, write
from tuner.train.data.formats.layout import recognise
from tuner.train.data.sources import open_dataset
from tuner.train.errors import DataError


def counts(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


def test_classes_and_order_are_torchvisions(tmp_path):
    from torchvision.datasets import ImageFolder

    root = class_folders(tmp_path / "data", classes=("b", "Z", "a10", "a9", "é $x"))
    write(root / "train/b/deeper/more.JPEG", encoded(picture(0)))
    dataset, reference = open_dataset(root), ImageFolder(root / "train")
    assert dataset.classes == reference.classes == ["Z", "a10", "a9", "b", "é $x"]
    train = dataset.train
    assert [
        (train.locate(index).path, label) for index, label in enumerate(train.labels)
    ] == reference.samples
    assert (dataset.kind, dataset.native_size, recognise(root)) == ("folder", None, "folder")


def test_strays_change_nothing(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "data")
    image = encoded(picture(0))
    for stray in (
        ".DS_Store",
        "train/.DS_Store",
        "train/ant/._ant0.jpg",
        "train/ant/Thumbs.db",
        "README.txt",
    ):
        write(root / stray, b"stray")
    for stray in (
        "train/.ipynb_checkpoints/a.jpg",
        "val/bee/.ipynb_checkpoints/a.jpg",
        "train/__MACOSX/a.jpg",
    ):
        write(root / stray, image)
    write(root / "train/preview.jpg", image)
    write(root / "train/logs/notes.txt", b"")
    archive(photos, root / "train/backup.tar")
    write(root / "train.tar", b"half a download")
    assert open_dataset(root).fingerprint == open_dataset(photos).fingerprint


def test_classes_that_disagree_are_named(tmp_path):
    class_folders(tmp_path, {"train": 1}, ("ant", "bee"))
    class_folders(tmp_path, {"val": 1}, ("ant", "Bee", "cow"))
    with pytest.raises(DataError, match="only in training: bee; only in validation: Bee, cow"):
        open_dataset(tmp_path)


def test_accents_as_macos_spells_them_agree(tmp_path):
    class_folders(tmp_path, {"train": 1}, ("caf\u00e9", "tea"))
    class_folders(tmp_path, {"val": 1}, ("cafe\u0301", "tea"))
    assert open_dataset(tmp_path).classes == ["caf\u00e9", "tea"]


def test_only_val_or_only_class_folders_open_for_evaluation(photos, tmp_path):
    shutil.copytree(photos / "val", tmp_path / "data/val")
    assert counts(open_dataset(tmp_path / "data")) == counts(open_dataset(photos / "val")) == {"val": 6}
    assert counts(open_dataset(tmp_path / "data", hold_out=True)) == {"val": 6}


def test_an_empty_class_keeps_the_others_indices(photos, tmp_path):
    root = shutil.copytree(photos / "val", tmp_path / "data")
    (root / "asp").mkdir()
    dataset = open_dataset(root)
    assert dataset.val.labels.tolist() == [0, 0, 2, 2, 3, 3]
    assert "no images in the classes asp" in dataset.notes[0]


def test_training_on_bare_class_folders_holds_images_out(photos):
    dataset = open_dataset(photos / "train", hold_out=True)
    assert counts(dataset) == {"train": 15, "val": 3}
    assert dataset.val.labels.tolist() == [0, 1, 2]
    assert not set(dataset.train.names) & set(dataset.val.names)
    assert "3 of its 18 images are held out" in dataset.notes[0]


@pytest.mark.parametrize("names", [("Train", "Valid"), ("training", "validation"), ("train", "test")])
def test_other_usual_names_for_the_splits(tmp_path, names):
    root = class_folders(tmp_path / "wrapped/twice", dict(zip(names, (2, 1), strict=True)))
    assert counts(open_dataset(root.parent)) == {"train": 6, "val": 3}


def test_a_class_may_be_called_train(tmp_path):
    class_folders(tmp_path, {"vehicles": 1}, ("bus", "car", "train"))
    assert open_dataset(tmp_path / "vehicles").classes == ["bus", "car", "train"]


def test_links_are_followed(photos, tmp_path):
    (tmp_path / "data").mkdir()
    for split in ("train", "val"):
        (tmp_path / "data" / split).symlink_to(photos / split)
    (tmp_path / "link").symlink_to(tmp_path / "data")
    assert open_dataset(tmp_path / "link").fingerprint == open_dataset(photos).fingerprint


@pytest.mark.parametrize("name", ["val", "train/bee"])
def test_a_link_that_leads_nowhere_is_named(tmp_path, name):
    class_folders(tmp_path, {"train": 1}, ("ant", "cat"))
    (tmp_path / name).symlink_to("/not/mounted")
    with pytest.raises(DataError, match=f"{name}: is a link to /not/mounted, which is not there"):
        open_dataset(tmp_path)


def test_a_job_lists_a_folder_once_until_a_class_changes(photos, tmp_path, monkeypatch):
    root, cache = shutil.copytree(photos, tmp_path / "data"), tmp_path / "cache"
    first = open_dataset(root, cache=cache)
    with monkeypatch.context() as patch:
        patch.setattr("tuner.train.data.formats.folders._scan_classes", None)
        again = open_dataset(root, cache=cache)
    assert again.fingerprint == first.fingerprint == open_dataset(root).fingerprint
    assert again.train.read(7) == (root / "train/bee/bee1.jpg").read_bytes()
    (root / "train/bee/bee1.jpg").unlink()
    assert len(open_dataset(root, cache=cache).train) == 17


def test_small_images_have_a_native_size(tmp_path):
    assert open_dataset(class_folders(tmp_path, side=32)).native_size == 32


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no such file or folder"),
        (["data/notes.txt"], r"no dataset here \(it holds notes.txt\)"),
        (["data/a.jpg", "data/b.jpg"], "no class folders, and no label file"),
        (["data/train/a.jpg", "data/val/b.jpg"], "train: holds no class folders"),
        (["data/train/ant/a.jpg", "data/val/b.jpg"], "val: holds images but no class folders"),
        (["data/one/train/ant/a.jpg", "data/two/train/ant/a.jpg"], "holds several datasets"),
        (["data/a.jpg", "data/licences/cc0.txt"], "data: holds images but no class folders"),
        (["data/train/models/resnet.py"], "train: holds no class folders of images"),
        (["data/pack.json"], "was not written by `tune data pack`"),
        (["data"], "not a tar archive"),
    ],
)
def test_what_is_no_dataset_is_refused_at_once(tmp_path, files, message):
    for name in files:
        write(tmp_path / name, encoded(picture(0)))
    for function in (recognise, open_dataset):
        with pytest.raises(DataError, match=message):
            function(tmp_path / "data")


def test_a_dataset_of_placeholders_is_refused(tmp_path):
    for name in ("ant/a.jpg", "bee/b.jpg"):
        write(tmp_path / name, b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(DataError, match="none of the images tried can be read, such as ant/a.jpg"):
        open_dataset(tmp_path)


def test_recognising_needs_neither_torch_nor_pyarrow(photos):
    code = (
        "import sys; from tuner.train.data.formats.layout import recognise;"
        "print(recognise(sys.argv[1]), *sys.modules.keys() & {'torch', 'pyarrow'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, photos], text=True) == "folder\n"
