"""Writes class folders of images in the other forms that people download, for benchmarks and tests."""

import csv
import io
import json
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

SHARDS = 2
ROW_GROUP = 100  # as the Hugging Face Hub has for images


class Sample(NamedTuple):
    file: Path
    label: int


def classes_of(root: Path) -> list[str]:
    return sorted(folder.name for folder in (root / "train").iterdir())


def splits_of(root: Path) -> Iterator[tuple[str, list[Sample]]]:
    """With the classes mixed, as in a real download."""
    classes = classes_of(root)
    for split in sorted(root.iterdir()):
        samples = [Sample(file, classes.index(file.parent.name)) for file in split.glob("*/*")]
        yield split.name, sorted(samples, key=lambda sample: sample.file.stem[::-1])


def as_zip(root: Path, place: Path) -> Path:
    return Path(shutil.make_archive(str(place / "images"), "zip", root))


def as_csv(root: Path, place: Path) -> Path:
    classes = classes_of(root)
    for split, samples in splits_of(root):
        (place / f"{split}_images").mkdir(parents=True)
        rows = [(shutil.copy(file, place / f"{split}_images"), classes[label]) for file, label in samples]
        with (place / f"{split}.csv").open("w", newline="") as table:
            csv.writer(table).writerows(
                [("image_id", "label"), *((Path(at).name, name) for at, name in rows)]
            )
    return place


def as_webdataset(root: Path, place: Path) -> Path:
    place.mkdir(parents=True, exist_ok=True)
    (place / "classnames.txt").write_text("\n".join(classes_of(root)))
    for split, samples in splits_of(root):
        for number in range(SHARDS):
            with tarfile.open(place / f"set-{split}-{number:04}.tar", "w") as tar:
                for file, label in samples[number::SHARDS]:
                    for ending, data in (("cls", b"%d" % label), ("jpg", file.read_bytes())):
                        member = tarfile.TarInfo(f"{file.stem}.{ending}")
                        member.size = len(data)
                        tar.addfile(member, io.BytesIO(data))
    return place


def as_parquet(root: Path, place: Path) -> Path:
    import pyarrow.parquet

    features = {"image": {"_type": "Image"}, "label": {"names": classes_of(root), "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    (place / "data").mkdir(parents=True)
    for split, samples in splits_of(root):
        for number in range(SHARDS):
            rows = [
                {"image": {"bytes": file.read_bytes(), "path": file.name}, "label": label}
                for file, label in samples[number::SHARDS]
            ]
            path = place / "data" / f"{split}-{number:05}-of-{SHARDS:05}.parquet"
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=metadata), path, ROW_GROUP)
    return place


WRITERS: dict[str, Callable[[Path, Path], Path]] = {
    "zip": as_zip,
    "csv": as_csv,
    "webdataset": as_webdataset,
    "parquet": as_parquet,
}
