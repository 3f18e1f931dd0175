"""Every GPU test and GPU benchmark, in under nine minutes. Run it from the repository's root.

It needs only the trainer's libraries and class folders of JPEGs.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.measuring import ROWS_SO_FAR, Row, add_common_options, announced, chosen_device, print_rows
from tuner.train.errors import exit_status

ROOT = Path(__file__).parents[1]
# The most seconds for each stage. What one leaves over goes to the next.
STAGES = {
    "checks": (120, "gpu DIR --checks-only"),
    "train": (210, "train DIR"),
    "sweep": (120, "sweep DIR --images 2560"),
    "scaling": (80, "scaling --ends-only --steps 40"),
}
CHECKS_AT_ONCE = 4

Check = Callable[[str, Path], None]


def find_checks() -> dict[str, Check]:
    modules = [
        import_module(f"tests.support.{path.stem}")
        for path in sorted(ROOT.glob("tests/support/gpu_*checks.py"))
    ]
    return {
        name: check for module in modules for name, check in vars(module).items() if name.startswith("check_")
    }


def run_checks(device: str) -> list[Row]:
    def run(name: str, check: Check) -> Row:
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(device, Path(folder))
            outcome = "passed"
        except unittest.SkipTest as reason:
            outcome = f"skipped: {reason}"
        except Exception:
            traceback.print_exc()
            outcome = "failed"
        return announced({"check": name, "outcome": outcome})

    checks = find_checks()
    # The trainer's checks start processes of their own, and can overlap. Any others work in this process.
    apart = {name: check for name, check in checks.items() if check.__module__.endswith(".gpu_checks")}
    with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
        started = pool.map(run, apart, apart.values())
        here = [run(name, check) for name, check in checks.items() if name not in apart and device == "cuda"]
        return [*started, *here]


def run_stage(stage: str, folder: str, device: str, seconds: float) -> Row:
    module, *arguments = (folder if word == "DIR" else word for word in STAGES[stage][1].split())
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments, "--device", device, "--json"]
    print(f"== {stage}", file=sys.stderr, flush=True)
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as so_far:
        env = os.environ | {ROWS_SO_FAR: so_far.name}
        process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, start_new_session=True)
        try:
            output, _ = process.communicate(timeout=seconds)
            outcome = "passed" if process.returncode == 0 else "failed"
        except subprocess.TimeoutExpired:
            output, outcome = b"", "timed out"
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        rows = json.loads(output) if output.startswith(b"[") else [json.loads(line) for line in so_far]
    return {"stage": stage, "outcome": outcome, "seconds": round(time.monotonic() - started), "rows": rows}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="class folders of JPEGs")
    parser.add_argument("--checks-only", action="store_true", help="run the tests and no benchmark")
    add_common_options(parser, device="cuda")
    options = parser.parse_args()
    deadline = time.monotonic()
    device = chosen_device(options)
    if options.checks_only:
        rows = run_checks(device)
        print_rows(rows, options.json)
        return any(row["outcome"] == "failed" for row in rows)
    stages = []
    for stage, (budget, _) in STAGES.items():
        deadline += budget
        stages.append(
            run_stage(stage, str(Path(options.folder).resolve()), device, deadline - time.monotonic())
        )
    if options.json:
        print(json.dumps(stages))
    for result in [] if options.json else stages:
        print(f"\n{result['stage']}: {result['outcome']} in {result['seconds']} s")
        print_rows(result["rows"], as_json=False)
    return any(result["outcome"] != "passed" for result in stages)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: int(main())))
