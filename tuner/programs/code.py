"""Where a sweep's frozen code lies."""

from dataclasses import dataclass
from pathlib import Path

from tuner.workspace.manifest import Manifest

# Scripts beside the frozen package. Python finds it from there, so the user's PYTHONPATH stays theirs.
ENTRIES = {
    "worker": "from tuner.worker.main import main\n\nmain()\n",
    "local_scheduler": "from tuner.worker.local_scheduler import main\n\nmain()\n",
    "rank": "from tuner.worker.ranks.rank import main\n\nmain()\n",
}


@dataclass(frozen=True)
class FrozenCode:
    folder: Path

    @property
    def package(self) -> Path:
        return self.folder / "tune" / "tuner"

    @property
    def project(self) -> Path:
        return self.folder / "project"

    @property
    def importable(self) -> Path:
        """The folder that holds the package."""
        return self.package.parent

    @property
    def manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    def manifest(self) -> Manifest | None:
        """None where no project is frozen."""
        return Manifest.read(self.manifest_file)

    def attached(self) -> dict[str, bytes]:
        """What came with the sweep from a notebook, and cannot be frozen again from a file."""
        files = (self.folder / "function").rglob("*.p[yi]*")
        return {
            str(file.relative_to(self.folder)): file.read_bytes() for file in files if file.suffix != ".pyc"
        }

    def entry(self, name: str) -> Path:
        return self.folder / "tune" / f"tune_{name}.py"
