"""A user's project, and the two copies of tune that work on it. It uses only what is public."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
RELEASES = ("aa6035b", "c055b08")  # their commits, oldest first
SITE_VARIABLES = ("TUNE_", "SLURM_", "SBATCH_", "CC_CLUSTER", "CLUSTER_NAME")
# A user's own value of these would hide the one that tune gives a trial.
TRIAL_VARIABLES = ("OMP_NUM_THREADS", "CUDA_CACHE_PATH", "PYTORCH_KERNEL_", "TORCHINDUCTOR_", "TRITON_")


def unpack(name, folder):
    """Unpack an archive of the fixtures, with its links as they are."""
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        # Python has had filters only since 3.11.4.
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(folder)
    return folder


def unpack_release(folder, commit=RELEASES[0]):
    unpack(f"release-{commit}", folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


class UserProject:
    """Holds `program.py` as train.py. The program and the test talk through files in `stage`."""

    def __init__(self, folder):
        self.root, self.stage, self.config = folder / "project", folder / "stage", folder / "config"
        for each in (self.root / "models", self.stage, self.config):
            each.mkdir(parents=True)
        self.stage.chmod(0o1777)  # like /tmp, so tune does not blame a trial for what the test writes there
        shutil.copy(Path(__file__).with_name("program.py"), self.root / "train.py")
        self.out = self.root / "runs" / "mine"
        self.sweep = self.out / "sweeps" / "mine"
        self.env = {"TUNE_CONFIG_DIR": str(self.config), "XDG_CONFIG_HOME": str(folder / "home")}

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def entry(self, **values):
        """Write the entry `mine`, which runs the program on one worker."""
        program = {
            "command": [sys.executable, "train.py"],
            "epoch": 3,
            "env": {"STAGE": str(self.stage)},
            "resources": {"gpus": 0, "cpus": 1, "parallel": 1},
        }
        self.write("models/parameters.json", {"mine": program | values})

    def starts(self):
        log = self.stage / "starts"
        lines = log.read_text().splitlines(keepends=True) if log.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def logs(self):
        paths = [*self.out.glob("sweeps/*/logs/*.log"), *self.out.glob("*/*.stderror")]
        return "\n".join(f"== {path.name}\n{path.read_text()[-2000:]}" for path in paths[:20])


@dataclass
class Tune:
    """The `tune` of one checkout, run in a project."""

    checkout: Path
    project: UserProject

    def __call__(self, *arguments, **options):
        return self.python("-m", "tuner", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def python(self, *arguments, env=None, code=0):
        """What Python prints, or its refusal, with this checkout as the `tuner` that it finds."""
        left_out = SITE_VARIABLES + TRIAL_VARIABLES
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
        try:
            result = subprocess.run(
                [sys.executable, *map(str, arguments)],
                cwd=self.project.root,
                env=inherited | {"PYTHONPATH": str(self.checkout)} | self.project.env | (env or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=300,
            )
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{arguments} timed out\n{self.project.logs()}") from None
        is_as_expected = code is None or result.returncode == code
        assert is_as_expected, f"{arguments}\n{result.stdout}{result.stderr}{self.project.logs()}"
        return result.stderr if code == 2 else result.stdout
