import json
import os
from contextlib import chdir
from pathlib import Path

import pytest

from tuner.control.submission.manifests import manifest_for
from tuner.control.submission.submit import SubmitOptions, plan


class Files:
    """A project on disk, and the manifest that an entry gives it."""

    def __init__(self, top):
        self.root = top / "home" / "project"
        self.write({"train.py": ""})

    def write(self, files):
        """A number stands for a file of that size, and a Path for a link to it."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.write_text(content if isinstance(content, str) else "")
            if isinstance(content, int):
                os.truncate(path, content)

    def entry(self, *arguments, **keys):
        entry = {"command": ["python", "train.py", *arguments], "search": {"metric": "loss"}} | keys
        self.write({"models/parameters.json": json.dumps({"mine": entry})})

    def plan(self, data=None):
        with chdir(self.root):
            return plan(SubmitOptions("mine", cluster="workstation", data=data))

    def manifest(self, *arguments, data=None, **keys):
        self.entry(*arguments, **keys)
        planned = self.plan(data)
        return manifest_for(planned.version, planned.folder.out)


@pytest.fixture
def files(tmp_path):
    before = os.umask(0o022)
    yield Files(tmp_path)
    os.umask(before)
