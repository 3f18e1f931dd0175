"""Where a sweep's frozen code lies."""

from dataclasses import dataclass
from pathlib import Path

# Scripts beside the frozen package. Python finds it from there, so the user's PYTHONPATH stays theirs.
ENTRIES = {
    "worker": "from tuner.worker.main import main\n\nmain()\n",
    "keeper": "from tuner.worker.keeper import main\n\nmain()\n",
    "rank": "from tuner.worker.rank import main\n\nmain()\n",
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
    def vocabulary_file(self) -> Path:
        return self.folder / "tune" / "vocabulary.json"

    def entry(self, name: str) -> Path:
        return self.folder / "tune" / f"tune_{name}.py"

    def in_copy(self, argument: str, original: Path) -> str:
        """An absolute path to one of the project's files means the frozen one."""
        if argument.startswith(f"{original}/"):
            frozen = self.project / argument.removeprefix(f"{original}/")
            if frozen.is_file() and frozen.resolve().is_relative_to(self.project.resolve()):
                return str(frozen)
        return argument
