"""python -m benchmarks.report

The CPU time and peak memory of `tune best` and `tune report`, on a made-up sweep of many trials and on one of
many keys.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.made_up_runs import MadeUp, write_run
from tuner.cli.views.tables import print_table
from tuner.space.sweep import Range, SearchSpec

SHAPES = [(10_000, 5), (300, 200)]  # trials and keys
EPOCHS = 27


def write_sweep(out: Path, trials: int, keys: int) -> None:
    """Each key matters half as much as the one before it, and the worse two thirds are stopped early."""
    draw, names = random.Random(0), [f"key_{number}" for number in range(keys)]
    made = []
    for _ in range(trials):
        params = {name: round(draw.random(), 4) for name in names}
        final = 60 + sum(10 * value / 2**number for number, value in enumerate(params.values()))
        values = [round(final * (1 - 0.7 * 0.85**n) + draw.gauss(0, 0.3), 3) for n in range(EPOCHS)]
        length = EPOCHS if final > 71.5 else 9 if final > 69 else 3
        made.append(MadeUp(params, values[:length], "completed" if length == EPOCHS else "stopped"))
    search = SearchSpec("random", "asha", trials=trials)
    write_run(out, made, fixed={"epoch": EPOCHS}, ranges=dict.fromkeys(names, Range(0, 1)), search=search)


def measure(*arguments: str) -> tuple[float, float]:
    """The command's CPU seconds and peak megabytes."""
    process = subprocess.Popen([sys.executable, "-m", "tuner", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"tune {' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def rows(root: Path) -> Iterator[list[str]]:
    for trials, keys in SHAPES:
        out = root / f"{trials}-by-{keys}"
        write_sweep(out, trials, keys)
        measure("status", str(out))  # so that the folder has its index, as that of a real sweep has
        for command in ("best", "report"):
            seconds, megabytes = measure(command, str(out))
            yield [f"{trials:,}", str(keys), command, f"{seconds:.1f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the sweeps into this folder, and keep them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        found = list(rows(options.keep or Path(temporary)))
    print_table(["trials", "keys", "command", "CPU seconds", "peak MB"], found)


if __name__ == "__main__":
    main()
