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
from typing import Any

ROOT = Path(__file__).parents[1]
# The most seconds for each stage. What one leaves over goes to the next.
BUDGETS = {"checks": 100, "train": 230, "sweep": 150, "scaling": 50}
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


def run_checks(device: str) -> list[dict[str, Any]]:
    def run(name: str, check: Check) -> dict[str, Any]:
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(device, Path(folder))
            outcome = "passed"
        except unittest.SkipTest as reason:
            outcome = f"skipped: {reason}"
        except Exception:
            traceback.print_exc()
            outcome = "failed"
        print(f"{name}: {outcome}", file=sys.stderr, flush=True)
        return {"check": name, "outcome": outcome}

    checks = find_checks()
    # The trainer's checks start processes of their own, and can overlap. Any others work in this process.
    apart = {name: check for name, check in checks.items() if check.__module__.endswith(".gpu_checks")}
    with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
        started = pool.map(run, apart, apart.values())
        here = [run(name, check) for name, check in checks.items() if name not in apart and device == "cuda"]
        return [*started, *here]


def run_stage(stage: str, folder: str, device: str, seconds: float) -> dict[str, Any]:
    arguments = {"checks": ["gpu", folder, "--checks-only"], "scaling": ["scaling"]}.get(
        stage, [stage, folder]
    )
    command = [
        sys.executable,
        "-m",
        f"benchmarks.{arguments[0]}",
        *arguments[1:],
        "--device",
        device,
        "--json",
    ]
    print(f"== {stage}", file=sys.stderr, flush=True)
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True)
    try:
        output, _ = process.communicate(timeout=seconds)
        outcome = "passed" if process.returncode == 0 else "failed"
    except subprocess.TimeoutExpired:
        output, outcome = "", "timed out"  # what it had measured is on standard error
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    rows = json.loads(output) if output.startswith("[") else []
    return {"stage": stage, "outcome": outcome, "seconds": round(time.monotonic() - started), "rows": rows}


def main() -> int:
    from benchmarks.measuring import add_common_options, chosen_device, print_rows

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
    for stage, budget in BUDGETS.items():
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
    from tuner.train.failures import exit_status

    sys.exit(exit_status(lambda: int(main())))
