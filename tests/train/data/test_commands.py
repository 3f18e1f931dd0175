import shutil

import pytest

from tests.support.cli import tune, tune_json
from tests.support.images import write
from tests.support.trainer import run_json
from tuner.train.timing import cores_needed


def test_pack_show_and_verify(photos, tmp_path):
    source, pack = shutil.copytree(photos, tmp_path / "my $data"), tmp_path / "[bold] pack"
    write(source / "train/ant/[red]empty.jpg", b"")
    result = tune("data", "pack", source, pack, "--max-side", 128)
    assert result.stdout.startswith("Packed 24 images into 2 shards") and "[bold] pack" in result.stdout
    assert "1 broken image" in result.stderr and "train/ant/[red]empty.jpg: empty file" in result.stderr
    assert tune_json("data", "show", pack) == [
        {"split": "train", "kind": "pack", "images": 19, "classes": 3, "size": None},
        {"split": "val", "kind": "pack", "images": 6, "classes": 3, "size": None},
    ]
    assert tune_json("data", "verify", pack, code=1) == [
        {"file": f"{pack}/train/ant/[red]empty.jpg", "problem": "was broken when packed"}
    ]


def test_packing_into_the_source_is_refused(photos):
    assert "lies within" in tune("data", "pack", photos, photos / "train/pack", code=2).stderr
    assert not (photos / "train/pack").exists()


def test_bench_sizes_the_cores_for_a_model(photos):
    options = ["--model", "smallnet", "--seconds", 0, "--batch-size", 8, "--device", "cpu"]
    rows = run_json("tuner.cli.main", "data", "bench", photos, *options)
    assert (rows[0]["pipeline"], rows[0]["threads"]) == ("cpu", 1)
    assert all(row["images_per_second"] > 0 and row["cores_needed"]["smallnet"] >= 2 for row in rows)


@pytest.mark.parametrize(
    ("measured", "cores"),
    [
        (("cpu", 4, 2000), 13),
        (("nvjpeg", 2, 9000), 3),
        (("nvjpeg", 2, 5000), None),
        (("resident", 1, 9e5), 1),
    ],
)
def test_cores_needed_for_5800_images_a_second(measured, cores):
    assert cores_needed(*measured, 5800) == cores
