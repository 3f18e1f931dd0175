import io

import numpy as np
import pytest
from scipy.io import savemat

from tests.support.images import archive, class_folders, encoded, picture, write
from tuner.train.data.formats.layout import recognise
from tuner.train.data.sources import open_dataset
from tuner.train.errors import DataError

CLASSES = ["n01440764", "n02119789", "n02100735"]  # in the devkit's order, which is not sorted
SORTED = sorted(CLASSES)
TRUTH = {
    f"ILSVRC2012_val_0000000{number}.JPEG": SORTED[label] for number, label in enumerate([2, 0, 1, 2], 1)
}


def lines(form):
    rows = [
        form.format(
            file=file, stem=file[:-5], name=name, index=SORTED.index(name), id=CLASSES.index(name) + 1
        )
        for file, name in TRUTH.items()
    ]
    return "\n".join(rows) + "\n"


def imagenet(root, val="val"):
    class_folders(root, {"train": 1}, CLASSES)
    for number, name in enumerate(TRUTH):
        write(root / val / name, encoded(picture(number)))
    return root


def found(dataset):
    return {
        name: dataset.classes[label]
        for name, label in zip(dataset.val.names, dataset.val.labels, strict=True)
    }


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("val.txt", lines("{file} {index}"), "ascii"),
        ("val/labels.txt", lines("val/{file} {name}").replace("\n", "\r\n"), "utf-8-sig"),
        ("val_labels.csv", "file,label\n" + lines('"{file}","{name}"'), "utf-16"),
        ("val.txt", lines("{file} {name}"), "utf-16-be"),
        ("LOC_val_solution.csv", "ImageId,PredictionString\n" + lines("{stem},{name} 1 2 3 4 "), "ascii"),
        ("imagenet_2012_validation_synset_labels.txt", lines("{name}") + "\n", "ascii"),
    ],
    ids=["caffe", "windows", "spreadsheet", "no BOM", "kaggle", "tensorflow"],
)
def test_the_label_files_in_use(tmp_path, name, text, encoding):
    root = imagenet(tmp_path / "data")
    write(root / name, text.encode(encoding))
    assert recognise(root) == "folder"
    assert found(open_dataset(root)) == TRUTH


def test_kaggles_layout(tmp_path):
    root = imagenet(tmp_path / "ILSVRC/Data/CLS-LOC")
    write(root / "test/unlabelled.JPEG", encoded(picture(0)))
    write(tmp_path / "LOC_val_solution.csv", lines("{stem},{name} 1 2 3 4").encode())
    assert found(open_dataset(root)) == TRUTH


def test_tiny_imagenets_layout(tmp_path):
    root = imagenet(tmp_path / "data", "val/images")
    write(root / "val/val_annotations.txt", lines("{file}\t{name}\t0\t32\t44\t62").encode())
    assert found(open_dataset(root)) == TRUTH


def test_the_official_numbers_are_translated_by_the_devkit(tmp_path):
    root = imagenet(tmp_path / "data")
    devkit = tmp_path / "ILSVRC2012_devkit_t12"
    write(devkit / "data/ILSVRC2012_validation_ground_truth.txt", lines("{id}").encode())
    synsets = [(number, name, "words") for number, name in enumerate([*CLASSES, "n00001740"], 1)]
    meta = io.BytesIO()
    fields = [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O")]
    savemat(meta, {"synsets": np.array(synsets, fields)}, do_compression=True)
    write(devkit / "data/meta.mat", meta.getvalue())
    archive(devkit, root / "ILSVRC2012_devkit_t12.tar.gz", devkit.name)
    assert found(open_dataset(root)) == TRUTH


def test_the_flat_folder_alone_keeps_the_numbers_as_indices(tmp_path):
    root = imagenet(tmp_path / "data")
    write(root / "val.txt", lines("{file} 1{index}").encode())
    dataset = open_dataset(root / "val", hold_out=True)
    assert dataset.train is None
    assert dataset.val.labels.tolist() == [10, 11, 12, 12]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ILSVRC2012_validation_ground_truth.txt", lines("{id}"), "mean nothing without meta.mat"),
        (
            "val.txt",
            lines("{file} {id}"),
            "has the label 3, but numbers must count the 3 sorted class folders from 0",
        ),
        ("val.txt", lines("{name}") * 2, "has 8 labels for 4 images"),
        ("val.txt", lines("{file} {index}").split("\n", 1)[1], "no label for ILSVRC2012_val_00000001.JPEG"),
        ("val.txt", lines("{file} {name}").replace("n02100735", "n999"), "only in validation: n999"),
    ],
    ids=["no devkit", "from one", "too many", "too few", "unknown class"],
)
def test_labels_that_would_be_wrong_are_refused(tmp_path, name, text, message):
    root = imagenet(tmp_path / "data")
    write(root / name, text.encode())
    with pytest.raises(DataError, match=message):
        open_dataset(root)
