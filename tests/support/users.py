"""An account without privileges, and a Python that it can run tune with."""

import os
import pwd
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import tuner

LIBRARIES = os.pathsep.join([str(Path(tuner.__file__).parents[1]), sysconfig.get_path("purelib")])
ORDINARY = "games"  # not nobody, to whom Slurm 26.05 gives no account


@cache
def ordinary_user():
    """Ours may lie in root's home, so the system's Python is tried too. Ourselves, if neither will do."""
    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}") if os.geteuid() == 0 else ():
        probe = ["env", f"PYTHONPATH={LIBRARIES}", python, "-c", "import msgspec, numpy, tuner"]
        if not subprocess.run(probe, user=ORDINARY, cwd="/", capture_output=True).returncode:
            return pwd.getpwnam(ORDINARY), python
    return pwd.getpwuid(os.geteuid()), sys.executable
