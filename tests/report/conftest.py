import json
import os

import pytest

from tuner.cli.main import build


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty project folder on a terminal of 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("TUNE_RUNS", raising=False)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # made-up runs write thousands of files
    return tmp_path


@pytest.fixture
def runs(project):
    return project / "runs"


@pytest.fixture
def run(capsys):
    """The reporting commands in this process, which spares a start for each. Mistakes raise UserError."""
    app = build()

    def invoke(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        printed = capsys.readouterr()
        invoke.notes = printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return invoke
