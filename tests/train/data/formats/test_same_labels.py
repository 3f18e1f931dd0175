"""The same images and classes get the same labels and splits, however they are stored."""

import pytest

from tests.train.data.formats.test_layout import build, labels, parquet
from tuner.train.data.sources import open_dataset

IMAGES = "images/1.jpg images/2.jpg images/3.jpg"
ROWS = "file,label,split\n1.jpg,big cat,train\n2.jpg,dog,train\n3.jpg,big cat,val\n"
NUMBERED = [(split, number) for split in ("train", "val") for number in (1, 2, 10)]


@pytest.mark.parametrize(
    "table",
    [
        "Pet labels,,\n" + ROWS,
        "Pet labels\n\nChecked twice, in May\n" + ROWS,
        "Pets, all of them\n" + ROWS.replace(",", ";"),
        ROWS.replace("3.jpg,big cat", "3.jpg,big\xa0cat\xa0"),
        ROWS.replace("3.jpg,big cat", "3.jpg,big\xa0cat").encode("cp1252"),
    ],
)
def test_a_spreadsheets_table_is_read_as_the_clean_one(table, tmp_path):
    clean = open_dataset(build(tmp_path / "clean", IMAGES, {"labels.csv": ROWS}))
    saved = open_dataset(build(tmp_path / "saved", IMAGES, {"labels.csv": table}))
    assert labels(saved) == "train big cat dog; val big cat"
    assert saved.fingerprint == clean.fingerprint


def test_numbered_classes_have_one_order_and_older_results_keep_theirs(tmp_path):
    folders = build(
        tmp_path / "folders", " ".join(f"{split}/{n}/{split}{n}.jpg" for split, n in NUMBERED), {}
    )
    rows = "".join(f"{split}{n}.jpg,{n},{split}\n" for split, n in NUMBERED)
    images = " ".join(f"images/{split}{n}.jpg" for split, n in NUMBERED)
    table = build(tmp_path / "table", images, {"labels.csv": "file,label,split\n" + rows})
    for dataset in map(open_dataset, (folders, table)):
        assert (dataset.classes, dataset.train.labels.tolist()) == (["1", "2", "10"], [0, 1, 2])
        assert [dataset.val.name(n).rpartition("val")[2] for n in range(3)] == ["1.jpg", "2.jpg", "10.jpg"]
    assert open_dataset(folders, results_format=1).classes == ["1", "10", "2"]
    assert open_dataset(table, results_format=1).train.labels.tolist() == [1, 2, 10]


def test_a_parquet_file_is_divided_by_its_split_column(tmp_path):
    file = parquet({"label": ["a", "b"]}, label=[1, 1, 0], split=["train", "validation", "train"])
    assert labels(open_dataset(build(tmp_path / "data", "", {"all.parquet": file}))) == "train a b; val b"


def test_classes_may_be_called_parts_where_both_splits_have_them(tmp_path):
    images = "train/part_1/a.jpg train/part_2/b.jpg val/part_1/c.jpg val/part_2/d.jpg"
    assert open_dataset(build(tmp_path / "data", images, {})).classes == ["part_1", "part_2"]
