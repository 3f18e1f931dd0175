"""Runs `tune try` on each sample script, submits what it drafted, and compares the winner with the true one.

    python -m benchmarks.scripts [--only NAME ...] [--extra FOLDER] [--verbose]

Each sample is a folder with the user's files and a `case.json`; see `Case` for its keys. Files at the top of
FOLDER are copied into each of its samples. The samples of `--extra` are counted apart.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.scripts.cases import Case, Verdict, cases_in, run_case

SAMPLES = Path(__file__).with_name("samples")


def run_all(title: str, cases: list[Case], *, verbose: bool) -> Counter[Verdict]:
    print(f"{title}\n{'script':<18}{'verdict':<14}{'continues':<11}{'seconds':>7}  remark")
    counts: Counter[Verdict] = Counter()
    for case in cases:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="scripts-", ignore_cleanup_errors=True) as top:
            result = run_case(case, Path(top))
        counts[result.verdict] += 1
        row = f"{case.name:<18}{result.verdict:<14}{result.continues:<11}{time.monotonic() - began:>7.0f}"
        print(f"{row}  {result.remark[:100]}", result.output * verbose, sep="\n" * verbose, flush=True)
    ran = len(cases) - counts[Verdict.SKIPPED]
    print(
        f"Of {ran} scripts, {counts[Verdict.RIGHT]} got the right winner with no hand-written key, "
        f"{counts[Verdict.REFUSED]} were refused, {counts[Verdict.NO_WINNER]} got no winner, "
        f"{counts[Verdict.WRONG]} got a wrong one, and {counts[Verdict.CHANGED]} had a file changed.\n"
    )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="Run only these samples.")
    parser.add_argument("--extra", type=Path, metavar="FOLDER", help="More samples, laid out as the own.")
    parser.add_argument("--verbose", action="store_true", help="Show what tune printed.")
    args = parser.parse_args()
    counts: Counter[Verdict] = Counter()
    for title, folder in {
        "The benchmark's own scripts": SAMPLES,
        f"Those in {args.extra}": args.extra,
    }.items():
        if cases := [
            case for case in (cases_in(folder) if folder else ()) if case.name in (args.only or [case.name])
        ]:
            counts += run_all(title, cases, verbose=args.verbose)
    if not counts:
        parser.error("no sample was found; each is a folder with a case.json")
    raise SystemExit(counts[Verdict.WRONG] + counts[Verdict.CHANGED] > 0)


if __name__ == "__main__":
    main()
