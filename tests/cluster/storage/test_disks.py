from pathlib import Path

import pytest

from tests.support.cli import tune_json
from tuner.cluster.storage import disks


def test_disks_gives_the_whole_matrix_and_leaves_nothing(project, tmp_path):
    source = tmp_path / "my: data"
    source.mkdir()
    (source / "large").write_text("mine")
    rows = tune_json("data", "disks", source, project, "--size", 2)
    assert [row["path"] for row in rows] == [str(source), str(project)]
    for row in rows:
        assert list(row["copy_mb_per_second"]) == [str(source), str(project)]
        assert (
            min(row["read_mb_per_second"], row["write_mb_per_second"], *row["copy_mb_per_second"].values())
            > 0
        )
    assert [path.read_text() for path in source.iterdir()] == ["mine"]
    assert not list(project.iterdir())


def test_disk_reads_really_reach_the_disk(project):
    def read_from_storage():
        counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return int(counters["read_bytes"])

    if disks.file_system(project) not in ("ext4", "xfs", "btrfs") or not Path("/proc/self/io").exists():
        pytest.skip("the kernel counts reads only for a local disk")
    before = read_from_storage()
    disks.measure([project], 20)
    assert read_from_storage() - before >= 2 * 20e6 + disks.SMALL_FILES * disks.SMALL_SIZE


def test_a_path_has_the_type_of_its_nearest_mount():
    assert disks.file_system(Path("/proc/self")) == "proc"
    assert disks.file_system(Path("/process")) == disks.file_system(Path("/")) != "proc"
