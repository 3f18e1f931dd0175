import os
from pathlib import Path

import pytest

from tests.support.images import class_folders
from tuner.train.data import decode


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_CACHE_DIR", str(tmp_path / ".cache"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """18 training and 6 validation photographs in three classes. Not to be changed."""
    return class_folders(tmp_path_factory.mktemp("data") / "photos")


@pytest.fixture(params=["simplejpeg", "Pillow alone"])
def either_decoder(request, monkeypatch):
    if request.param == "simplejpeg":
        pytest.importorskip("simplejpeg")
    else:
        monkeypatch.setattr(decode, "simplejpeg", None)


@pytest.fixture
def real_data():
    if not os.environ.get("TUNE_TEST_DATA"):
        pytest.skip("set TUNE_TEST_DATA to a folder with imagenet-sample/ and odd-images/")
    return Path(os.environ["TUNE_TEST_DATA"])
