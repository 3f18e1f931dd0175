"""`auto`, ASHA and random search with equal hours: the built-in trainer on real images, outside any replay.

python -m benchmarks.methods --data PATH [--minutes 3] [--seeds 3] [--subset 0.05] [--json]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from tests.support.project import Project
from tuner.cli.views.tables import print_table

METHODS = {
    "auto": {"method": "auto"},
    "asha": {"method": "random", "stopping": "asha"},
    "random": {"method": "random"},
}
SPACE = {
    "model": "smallnet",
    "epoch": 9,
    "val_fraction": 0.02,
    "lr_value": {"low": 1e-4, "high": 3, "log": True},
    "momentum": {"low": 0, "high": 0.99},
    "weight_decay": {"low": 1e-6, "high": 0.1, "log": True},
    "batch_size": [32, 128, 512],
    "resources": {"parallel": 1, "cpus": 1},
}


def run(method: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        search = METHODS[method] | {"seed": seed, "gpu_hours": options.minutes / 60}
        project.entries(mine=SPACE | {"subset": options.subset, "search": search})
        project.submit("--data", options.data.absolute())
        trials = project.wait(timeout=120 * options.minutes).trials
        best = project.json("best", "mine")
    return {
        "method": method,
        "seed": seed,
        "val_top1": round(best[0]["value"], 2) if best else None,
        "tried": len(trials),
        "completed": len(best),
        "minutes": round(sum(trial.seconds for trial in trials) / 60, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3, help="for each search")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--subset", type=float, default=0.05)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [run(method, seed, options) for seed in range(options.seeds) for method in METHODS]
    if options.json:
        print(json.dumps(rows))
    else:
        print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])


if __name__ == "__main__":
    main()
