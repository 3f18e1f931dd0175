"""Where a sweep's frozen code lies."""

from dataclasses import dataclass
from pathlib import Path

from tuner.common.files import read_json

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
    def neighbours_file(self) -> Path:
        """What the project reaches by `../`."""
        return self.folder / "neighbours.json"

    def attached(self) -> dict[str, bytes]:
        """What came with the sweep from a notebook, and cannot be frozen again from a file."""
        files = (self.folder / "function").rglob("*.p[yi]*")
        return {
            str(file.relative_to(self.folder)): file.read_bytes() for file in files if file.suffix != ".pyc"
        }

    def working_name(self, original: str) -> str:
        """The project's path within a trial's `work`: its last folders, as far up as it reaches."""
        depth = max((name.count("../") for name in read_json(self.neighbours_file) or {}), default=1)
        names = ["_"] * depth + list(Path(original).parts[1:])
        return "/".join(names[-depth:])

    def entry(self, name: str) -> Path:
        return self.folder / "tune" / f"tune_{name}.py"

    def in_copy(self, argument: str, original: Path, copy: Path) -> str:
        """An absolute path to one of the project's files means the frozen one, as seen in `copy`."""
        if argument.startswith(f"{original}/"):
            name = argument.removeprefix(f"{original}/")
            frozen = self.project / name
            if frozen.is_file() and frozen.resolve().is_relative_to(self.project.resolve()):
                return str(copy / name)
        return argument
