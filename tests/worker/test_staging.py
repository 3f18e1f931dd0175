import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tuner.worker.ranks.staging import staged


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack" / "pack.json").write_text("{}")
    (tmp_path / "pack" / "train-0.tar").write_text("images")
    return tmp_path / "pack"


def test_one_rank_copies_once_and_all_read_the_copy(pack, tmp_path):
    chunks = []

    def rank(number):
        return staged(str(pack), tmp_path / "cache", copies=number % 2 == 0, alive=lambda: chunks.append(1))

    with ThreadPoolExecutor(4) as ranks:
        [place] = set(ranks.map(rank, [1, 3, 0, 2, 0, 1]))
    assert Path(place).is_relative_to(tmp_path / "cache")
    assert (Path(place) / "train-0.tar").read_text() == "images"
    assert len(chunks) == 2


def test_without_room_it_is_read_in_place(pack, tmp_path, capsys):
    with (pack / "train-1.tar").open("wb") as sparse:
        sparse.truncate(2 * shutil.disk_usage(tmp_path).free)
    assert staged(str(pack), tmp_path / "cache", copies=True, alive=lambda: None) == str(pack)
    assert "in place" in capsys.readouterr().out
    assert not list((tmp_path / "cache").rglob("*.tar"))


def test_loose_images_are_read_in_place(pack, tmp_path):
    (pack / "pack.json").unlink()
    assert staged(str(pack), tmp_path / "cache", copies=True, alive=lambda: None) == str(pack)
