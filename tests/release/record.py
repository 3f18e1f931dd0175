"""Records a release from its git checkout: python -m tests.release.record CHECKOUT COMMIT

It writes the archive of its code and the record of its interface. It needs what a private Slurm needs.
"""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.release.interface import SECTIONS, facts
from tests.release.user import FIXTURES


def write_archive(checkout, commit):
    """With no times or owners, so that the same code gives the same bytes."""
    listing = ["git", "ls-files", "tuner", "templates", "models"]
    with tarfile.open(FIXTURES / f"release-{commit}.tar.xz", "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for name in sorted(subprocess.check_output(listing, cwd=checkout, text=True).splitlines()):
            content = (checkout / name).read_bytes()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_record(checkout, commit):
    record = {}
    for section in SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            record[section.__name__] = facts(section, checkout, Path(folder))
    (FIXTURES / f"interface-{commit}.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    write_archive(Path(sys.argv[1]).resolve(), sys.argv[2])
    write_record(Path(sys.argv[1]).resolve(), sys.argv[2])
