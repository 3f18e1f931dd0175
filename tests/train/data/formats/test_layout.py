"""Downloads as people find them: each is read rightly, or refused with what was found."""

import io
import json
import shutil
import sys
import tarfile

import pyarrow.parquet
import pytest

from tests.support.images import archive, encoded, picture, write
from tuner.common.errors import UserError
from tuner.train.data.packing import pack
from tuner.train.data.selection import check_trainable, for_training
from tuner.train.data.sources import open_dataset

IMAGE = encoded(picture(0, 16, 16))


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def shard(*labels, kind="cls", prefix=""):
    members = {}
    for number, label in enumerate(labels):
        text = json.dumps(label) if kind == "json" else str(label)
        members |= {f"{prefix}{number}.jpg": IMAGE, f"{prefix}{number}.{kind}": text.encode()}
    return tar(members)


def parquet(names=None, **columns):
    rows = len(next(iter(columns.values())))
    features = {key: {"names": value} for key, value in (names or {}).items()}
    table = pyarrow.table({"img": [{"bytes": IMAGE, "path": None}] * rows} | columns)
    file = io.BytesIO()
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), file)
    return file.getvalue()


def build(root, images, others):
    for name in images.split():
        write(root / name, IMAGE)
    for name, content in others.items():
        write(root / name, content.encode() if isinstance(content, str) else content)
    return root


def labels(dataset):
    found = {name: [dataset.classes[n] for n in split.labels] for name, split in dataset.splits.items()}
    return "; ".join(f"{name} {' '.join(names)}" for name, names in found.items())


KAGGLE = (
    " ".join(
        f"ILSVRC/Data/CLS-LOC/{name}.JPEG"
        for name in ("train/n00000001/a", "train/n00000002/b", "val/v1", "val/v2", "test/t1")
    ),
    {
        "ILSVRC/Annotations/CLS-LOC/train/n00000001/a.xml": "<annotation/>",
        "ILSVRC/ImageSets/CLS-LOC/val.txt": "v1 1\nv2 2\n",
        "LOC_val_solution.csv": "ImageId,PredictionString\nv1,n00000002 1 2 3 4\nv2,n00000002 1 2 3 4\n",
        "LOC_train_solution.csv": "ImageId,PredictionString\na,n00000001 1 2 3 4\n",
    },
    "train n00000001 n00000002; val n00000002 n00000002",
)
READ = {
    "Kaggle's ImageNet": KAGGLE,
    "images beside their tables": ("images/a/1.jpg images/b/2.jpg", {"meta/classes.txt": "a\nb"}, "val a b"),
    "splits with longer names": (
        "seg_train/seg_train/a/1.jpg seg_train/seg_train/b/1.jpg seg_test/seg_test/a/1.jpg "
        "seg_test/seg_test/b/1.jpg seg_pred/seg_pred/1.jpg",
        {},
        "train a b; val a b",
    ),
    "classes that sound like splits": (
        "a/1.jpg b/1.jpg bullet_train/1.jpg test_tube/1.jpg",
        {},
        "val a b bullet_train test_tube",
    ),
    "an unlabelled test split": (
        "train/a/1.jpg train/b/1.jpg val/a/1.jpg val/b/1.jpg test/unknown/1.jpg",
        {},
        "train a b; val a b",
    ),
    "shards in split folders": (
        "",
        {
            "train/0.tar": shard(1, 0),
            "train/1.tar": shard(1),
            "test/0.tar": shard(0),
            "classnames.txt": "x\ny",
        },
        "train x y y; val x",
    ),
    "shards with secret test labels": (
        "assets/logo.png",
        {"in-train-0.tar": shard(0, 1), "in-validation-0.tar": shard(1), "in-test-0.tar": shard(-1)},
        "train 0 1; val 1",
    ),
    "keys with folders": (
        "",
        {"0.tar": shard(0, 1, prefix="n/"), "1.tar": shard(1, prefix="m/")},
        "val 0 1 1",
    ),
    "labels in JSON": ("", {"00.tar": shard({"label": "b"}, {"label": "a"}, kind="json")}, "val a b"),
    "JSON beside class folders' images": ("a/1.jpg b/1.jpg", {"a/1.json": '{"label": 7}'}, "val a b"),
    "parquet in its own order": (
        "teaser.png",
        {
            "plain_text/train-0.parquet": parquet({"label": ["z", "crane", "crane"]}, label=[2, 0, 1]),
            "plain_text/test-0.parquet": parquet({"label": ["z", "crane", "crane"]}, label=[-1]),
        },
        "train z crane crane (2)",
    ),
    "CIFAR-100's two labels": (
        "",
        {
            "train/0.parquet": parquet(
                {"coarse_label": ["c"], "fine_label": ["f", "g"]}, coarse_label=[0, 0], fine_label=[1, 0]
            )
        },
        "train f g",
    ),
    "parquet beside class folders": ("a/1.jpg b/1.jpg", {"embeddings.parquet": parquet(x=[1])}, "val a b"),
    "ids without endings": (
        "train/1.jpg train/2.jpg test/1.jpg",
        {"labels.csv": "id,breed\n1,pug\n2,lab\n", "sample_submission.csv": "id,breed\n1,pug\n"},
        "val lab pug",
    ),
    "a spreadsheet's export": (
        "images/1.jpg images/2.jpg masks/1.jpg masks/2.jpg",
        {
            "Mine.CSV": 'Note;File Name;Class\r\n"x;y";images\\1.jpg;"é, b"\r\n;2.jpg;a\r\n\r\n'.encode(
                "utf-16"
            )
        },
        "val a é, b",
    ),
    "no header": ("1.jpg 2.jpg", {"list.tsv": "/old/home/1.jpg\t1\n2.jpg\t0\n"}, "val 0 1"),
    "a column of splits": (
        "part1/1.jpg part2/2.jpg part2/3.jpg part2/4.jpg",
        {"all.csv": "path,label,split\n1.jpg,a,train\n2.jpg,b,train\n3.jpg,b,valid\n4.jpg,a,test\n"},
        "train a b; val b; test a",
    ),
    "a folder for each patient": (
        "train/p1/1.jpg train/p2/2.jpg train/p3/3.jpg",
        {"train/metadata.csv": "file_name,label\np1/1.jpg,ill\np2/2.jpg,ill\np3/3.jpg,well\n"},
        "train ill ill well",
    ),
    "a list of class folders": (
        "a/1.jpg b/2.jpg b/3.jpg",
        {"x.csv": "file,label\na/1.jpg,1\nb/2.jpg,0"},
        "val a b b",
    ),
    "captions": (
        "a/1.jpg a/2.jpg b/3.jpg",
        {"x.csv": "file,text\n1.jpg,one\n2.jpg,two\n3.jpg,six"},
        "val a a b",
    ),
    "flat val and test with the same names": (
        "train/a/1.jpg train/b/1.jpg val/0.jpg val/1.jpg test/0.jpg test/1.jpg test/2.jpg",
        {"test_labels.csv": "0.jpg,b\n1.jpg,b\n2.jpg,a", "val_labels.csv": "0.jpg,a\n1.jpg,a"},
        "train a b; val a a; test a b b",
    ),
    "a fold before the label": (
        "train/0/1.jpg train/1/1.jpg val/x.jpg val/y.jpg",
        {"val.csv": "file,fold,label\nx.jpg,0,1\ny.jpg,0,1"},
        "train 0 1; val 1 1",
    ),
    "a row number called id": (
        "0.jpg 1.jpg 5.jpg",
        {"labels.csv": "id,fname,label\n0,5.jpg,a\n1,0.jpg,b\n2,1.jpg,b"},
        "val a b b",
    ),
    "an address beside the id": (
        "0.jpg 1.jpg",
        {"x.csv": "id,url,label\n0,http://x/p.jpg,a\n1,q.jpg,b"},
        "val a b",
    ),
    "tables that divide one train folder": (
        "train/a/1.jpg train/a/2.jpg train/b/3.jpg train/b/4.jpg",
        {"train.csv": "1.jpg,a\n3.jpg,b", "val.csv": "2.jpg,a", "test.csv": "4.jpg,b"},
        "train a b; val a; test b",
    ),
    "a table that only divides class folders": (
        "a/1.jpg a/2.jpg b/3.jpg",
        {"x.csv": "file,split\n1.jpg,train\n2.jpg,dev\n3.jpg,train"},
        "train a b; val a",
    ),
    "fastai's is_valid": (
        "1.jpg 2.jpg 3.jpg",
        {"x.csv": "path,label,is_valid\n1.jpg,a,False\n2.jpg,b,False\n3.jpg,b,True"},
        "train a b; val b",
    ),
    "splits in a column of another name": (
        "1.jpg 2.jpg 3.jpg",
        {"x.csv": "path,label,Usage\n1.jpg,a,Training\n2.jpg,b,Training\n3.jpg,b,PublicTest"},
        "train a b; val b",
    ),
    "labels for a flat val alone": (
        "train/a/1.jpg train/b/2.jpg val/x.jpg val/y.jpg",
        {"labels.csv": "file,label\nx.jpg,b\ny.jpg,a"},
        "train a b; val a b",
    ),
    "classes called test in both splits": (
        "train/control/1.jpg train/test/1.jpg val/control/1.jpg val/test/1.jpg",
        {},
        "train control test; val control test",
    ),
    "ids with no header": ("0.jpg 1.jpg 2.jpg", {"x.csv": "0,a\n1,b\n2,NA"}, "val a b"),
    "a lone test split of unknowns": ("train/a/1.jpg train/b/1.jpg test/unknown/1.jpg", {}, "train a b"),
    "a label beside other categories": (
        "",
        {"train.parquet": parquet({"camera": ["x", "y"]}, camera=[0, 0], label=[1, 0])},
        "train 0 1",
    ),
}
NOTED = {
    "metadata.csv: is not used": (
        "train/a/1.jpg train/b/2.jpg val/a/3.jpg val/b/4.jpg",
        {"metadata.csv": "file,breed\n1.jpg,p\n2.jpg,q\n3.jpg,r\n4.jpg,s"},
    ),
    "the images in dev are left out": ("train/a/1.jpg train/b/1.jpg dev/a/1.jpg dev/b/1.jpg", {}),
    "names 2 images, but all 3": (
        "train/a/1.jpg train/a/2.jpg train/b/3.jpg",
        {"train.csv": "1.jpg,a\n3.jpg,b"},
    ),
    "test, test_corrupted are read together": (
        "",
        {f"{name}-00000.parquet": parquet(label=[0, 1]) for name in ("train", "test", "test_corrupted")},
    ),
}
TWO = {"a/1.jpg": IMAGE, "b/1.jpg": IMAGE}
REFUSED = {
    "look like shards": ("", {"0.tar": tar({"1.jpg": IMAGE}), "1.tar": tar({"2.jpg": IMAGE})}),
    "archives of several folders": ("", {"first.tar": tar(TWO), "second.tar": tar(TWO)}),
    "parts of a dataset": ("train/part_1/1.jpg train/part_2/1.jpg", {}),
    "kinds of files": ("images/1.jpg masks/1.jpg", {}),
    "look like several datasets": ("raw/a/1.jpg raw/b/1.jpg clean/a/1.jpg clean/b/1.jpg", {}),
    "train2017: holds no class folders": ("train2017/1.jpg val2017/1.jpg", {"annotations/a.json": ""}),
    "look like splits": ("train.X1/a/1.jpg train.X2/b/1.jpg val.X/a/1.jpg", {}),
    "train: holds no class folders": ("train/1.jpg test/1.jpg extra/1.jpg", {}),
    "of one class, flowers": ("flowers/1.jpg flowers/2.jpg", {"docs/README": ""}),
    "shards hold no classes": ("", {"0.tar": shard("a caption", kind="txt")}),
    "has the label 2, but names only 2": ("", {"0.tar": shard(1, 2), "classnames.txt": "x\ny"}),
    "holds 1 of the 3 files": ("", {"train-00000-of-00003.parquet": parquet(label=[0, 1])}),
    "has the columns img, text; expected one called label": ("", {"train.parquet": parquet(text=["a"])}),
    "git lfs pull": ("", {"train.parquet": "version https://git-lfs.github.com/spec/v1"}),
    "holds several datasets": ("", {"big/train.parquet": parquet(label=[0]), "small/train.parquet": b""}),
    "names other classes": (
        "",
        {
            "train.parquet": parquet({"label": ["a", "b"]}, label=[0]),
            "val.parquet": parquet({"label": ["b", "a"]}, label=[0]),
        },
    ),
    "not there: 3.jpg": ("1.jpg 2.jpg", {"train.csv": "file,label\n1.jpg,a\n2.jpg,b\n3.jpg,b"}),
    "gives 1.jpg several labels": ("1.jpg", {"train.csv": "file,label\n1.jpg,a\n1.jpg,b"}),
    "could be x/1.jpg, y/1.jpg": ("x/1.jpg y/1.jpg x/2.jpg", {"train.csv": "file,label\n1.jpg,a\n2.jpg,b"}),
    "in both the": ("1.jpg 2.jpg", {"train.csv": "1.jpg,a\n2.jpg,b", "val.csv": "2.jpg,b"}),
    "classes that training lacks: B": (
        "1.jpg 2.jpg 3.jpg",
        {"train.csv": "1.jpg,a\n2.jpg,b", "val.csv": "3.jpg,B"},
    ),
    "mix classes with the split test": ("a/1.jpg b/1.jpg test/1.jpg", {}),
    "mix classes with the split val": ("train/a/1.jpg train/b/1.jpg train/val/1.jpg", {}),
    "since all holds them again": ("a/1.jpg b/1.jpg all/a/1.jpg all/b/1.jpg", {}),
    "its column partition holds 0, 1": (
        "1.jpg 2.jpg",
        {"x.csv": "file,label,partition\n1.jpg,a,0\n2.jpg,b,1"},
    ),
    "its column split holds a, b": ("", {"all.parquet": parquet(label=[0, 1], split=["a", "b"])}),
    "TFRecord": ("", {"train.tfrecord-00000-of-00001": ""}),
}


@pytest.mark.parametrize("case", READ)
def test_what_is_read(case, tmp_path):
    *content, expected = READ[case]
    assert labels(open_dataset(build(tmp_path / "data", *content))) == expected


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_refused(message, tmp_path):
    with pytest.raises(UserError, match=message):
        check_trainable(for_training(open_dataset(build(tmp_path / "data", *REFUSED[message]))), "data")


@pytest.mark.parametrize("note", NOTED)
def test_what_may_not_be_meant_is_said(note, tmp_path):
    assert note in " ".join(open_dataset(build(tmp_path / "data", *NOTED[note])).notes)


def test_a_lone_training_split_has_no_test_split(tmp_path):
    dataset = open_dataset(build(tmp_path / "data", "", {"train.parquet": parquet(label=[0, 1])}))
    assert not dataset.val_is_test


def test_a_pack_is_not_continued_from_another_test_split(tmp_path):
    root = build(
        tmp_path / "data", " ".join(f"{s}/{c}/1.jpg" for s in ("train", "val", "test") for c in "ab"), {}
    )
    assert (
        pack(open_dataset(root), tmp_path / "pack").images
        == pack(open_dataset(root), tmp_path / "pack").reused
    )
    build(root, "test/a/2.jpg", {})
    with pytest.raises(UserError, match="a pack of other images"):
        pack(open_dataset(root), tmp_path / "pack")


def test_kaggles_imagenet_by_any_folder_and_still_packed(tmp_path):
    root = build(tmp_path / "k", *KAGGLE[:2])
    packed = [shutil.make_archive(tmp_path / "k", "zip", root), archive(root, tmp_path / "k.tar")]
    for path in (root / "ILSVRC", root / "ILSVRC/Data", *packed):
        assert labels(open_dataset(path)) == KAGGLE[2]


def test_one_shard_or_parquet_file_is_a_dataset(tmp_path):
    build(tmp_path, "", {"a.tar": shard(0, 1), "a.parquet": parquet(label=[1, 0]), "b.parquet": b""})
    assert (
        labels(open_dataset(tmp_path / "a.tar")) == labels(open_dataset(tmp_path / "a.parquet")) == "val 0 1"
    )


def test_parquet_names_its_missing_library(tmp_path, monkeypatch):
    root = build(tmp_path / "data", "", {"train.parquet": parquet(label=[0, 1])})
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"^Image error: .* needs pyarrow.*tune-slurm\[parquet\]"):
        open_dataset(root)
