"""Runs `tune try` on each sample script, submits what it drafted, and compares the winner with the true one.

    python -m benchmarks.scripts [--only NAME ...] [--extra FOLDER [--no-own]] [--verbose | --json]

Each sample is a folder with the user's files and a `case.json`; see `Case` for its keys. Files at the top of
FOLDER are copied into each of its samples. Those written blind, and those of `--extra`, are counted apart.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.scripts.cases import Case, Verdict, cases_in, run_case

SAMPLES = Path(__file__).with_name("samples")
BLIND = Path(__file__).with_name("blind")  # written without knowledge of `tune try`


def run_all(title: str, cases: list[Case], *, verbose: bool) -> list[dict[str, Any]]:
    print(f"{title}\n{'script':<18}{'verdict':<14}{'continues':<11}{'seconds':>7}  remark")
    rows = []
    for case in cases:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="scripts-", ignore_cleanup_errors=True) as top:
            result = run_case(case, Path(top))
        rows.append({"set": title, "script": case.name} | asdict(result))
        row = f"{case.name:<18}{result.verdict:<14}{result.continues:<11}{time.monotonic() - began:>7.0f}"
        print(f"{row}  {result.remark[:100]}", result.output * verbose, sep="\n" * verbose, flush=True)
    counts = Counter(row["verdict"] for row in rows)
    ran = len(cases) - counts[Verdict.SKIPPED]
    print(
        f"Of {ran} scripts, {counts[Verdict.RIGHT]} got the right winner with no hand-written key, "
        f"{counts[Verdict.REFUSED]} were refused, {counts[Verdict.NO_WINNER]} got no winner, "
        f"{counts[Verdict.WRONG]} got a wrong one, and {counts[Verdict.CHANGED]} had a file changed.\n"
    )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="Run only these samples.")
    parser.add_argument("--extra", type=Path, metavar="FOLDER", help="More samples, laid out as the own.")
    parser.add_argument("--no-own", action="store_true", help="Run only those of --extra.")
    parser.add_argument("--verbose", action="store_true", help="Show what tune printed.")
    parser.add_argument("--json", action="store_true", help="Print one JSON array, and the table to stderr.")
    args, rows = parser.parse_args(), []
    folders = {
        "The benchmark's own scripts": None if args.no_own else SAMPLES,
        "Those written blind": None if args.no_own else BLIND,
        f"Those in {args.extra}": args.extra,
    }
    with redirect_stdout(sys.stderr if args.json else sys.stdout):
        for title, folder in folders.items():
            cases = (
                [case for case in cases_in(folder) if case.name in (args.only or [case.name])]
                if folder
                else []
            )
            rows += run_all(title, cases, verbose=args.verbose) if cases else []
    if not rows:
        parser.error("no sample was found; each is a folder with a case.json")
    if args.json:
        print(json.dumps(rows))
    sys.exit(any(row["verdict"] in (Verdict.WRONG, Verdict.CHANGED) for row in rows))


if __name__ == "__main__":
    main()
