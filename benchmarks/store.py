"""What a sweep asks of a shared file system. It needs strace.

python -m benchmarks.store [--parts worker crowd listing checkpoint project] [--baseline CHECKOUT] [--json]
"""

import argparse
import heapq
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.counting import calls_under
from tests.support.project import Project
from tuner.cli.views.tables import print_table
from tuner.common.state import Outcome
from tuner.metrics.records import summarise
from tuner.search.history import Run
from tuner.store.records import Ending, Owner, Usage
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.index import Index
from tuner.store.sweeps.live import LiveSweep
from tuner.store.trials.claims import Claim, Claimer
from tuner.store.trials.trial import Trial, read_trial
from tuner.worker.attempts.supervisor import LONGEST_UNTOLD

Row = dict[str, Any]
EPOCHS, EPOCH_SECONDS = 27, 30
SEARCH = {"stopping": "asha", "gpu_hours": 10**6}
_NOBODY = Owner("slurm", "1_0", 0, "elsewhere", "", "")


def _frozen(root: Path, trials: int, parallel: int, checkout: Path | None = None) -> Any:
    project = Project(root)
    xs = [round(number / trials, 6) for number in range(trials)]
    project.entry(
        x=xs, epoch=EPOCHS, pace=EPOCH_SECONDS, search=SEARCH, resources={"parallel": parallel, "cpus": 1}
    )
    _freeze(project, checkout)
    return project


def _freeze(project: Any, checkout: Path | None) -> None:
    """Submit without starting a worker."""
    freezing = (
        "from tuner.control import submit" if checkout else "from tuner.control.submission import submit"
    ) + (
        "; p = submit.plan(submit.SubmitOptions('mine', cluster='bench'))"
        "; submit.starting.record(p.folder, p.version, p.trials.added, p.trial_count)"
    )
    _python(project, checkout, "-c", freezing)


def _python(project: Any, checkout: Path | None, *arguments: str) -> None:
    env = os.environ | project.env | ({"PYTHONPATH": str(checkout)} if checkout else {})
    subprocess.run(
        [sys.executable, *arguments], cwd=project.root, env=env, check=True, stdout=subprocess.DEVNULL
    )


def _end(claim: Claim, outcome: Outcome, epochs: int) -> None:
    claim.attempt.end(Ending(outcome), Usage(1, 0.01), _summary(claim, epochs))


def _summary(claim: Claim, epochs: int) -> Any:
    score = random.Random(claim.spec.id).random()
    return summarise(
        [{"epoch": epoch, "val_top1": score * epoch} for epoch in range(1, epochs + 1)], "val_top1", 0
    )


def _fill(project: Any, count: int) -> None:
    """As a search leaves them: two in three paused, far behind the next trial's first epoch."""
    folder = SweepFolder.named(project.out, "mine")
    version, specs = folder.version(), folder.specs()[:count]
    for number, spec in enumerate(specs):
        trial = Trial(project.out / spec.id)
        attempt = trial.claim(spec, 1, _NOBODY, "mine", 1, fingerprint=version.fingerprint)
        assert attempt
        is_whole = number % 3 == 0
        rows = [
            {"epoch": epoch, "val_top1": is_whole + number / count}
            for epoch in range(1, 2 + is_whole * (EPOCHS - 1))
        ]
        outcome = Outcome.COMPLETED if is_whole else Outcome.PAUSED
        attempt.end(Ending(outcome), Usage(1, 0.01), summarise(rows, "val_top1", 0))
    Index(folder.path, version.sweep).post(
        [read_trial(project.out, spec, version.sweep) for spec in specs], {}
    )


def worker(root: Path, checkout: Path | None) -> Iterator[Row]:
    """A real worker and its rank's launcher, with an epoch every 30 s. The program's calls do not count."""
    runs = []
    for size in (100, 10_000):
        for code in [None, checkout] if checkout else [None]:
            project = _frozen(root / f"{size}{bool(code)}", size + 9, 1, code)
            _fill(project, size)
            process = subprocess.Popen(
                [*_strace(project), "bash", _script(project)], stdout=subprocess.DEVNULL
            )
            runs.append((size, code, project, process))
    for *_, project, _ in runs:
        project.until(project.starts)
    time.sleep(185)
    for size, code, project, process in runs:
        project.ask_to_cancel()
        calls = list(_traced(project))
        began = next(
            when for when, call, path in calls if call.startswith("mkdir") and path.startswith("epoch=")
        )
        minutes = Counter(max(-1, (when - began) // 60) for when, _, path in calls if "/code-" not in path)
        imports = sum(0 <= when - began < 60 for when, _, path in calls if "/code-" in path)
        where = f"at {size:,} trials" + ", baseline" * bool(code)
        yield {"what": f"calls until its first claim {where}", "value": minutes[-1]}
        yield {"what": f"calls in a trial's first minute {where}", "value": minutes[0]}
        yield {"what": f"further calls to import the frozen code {where}", "value": imports}
        yield {"what": f"calls a minute afterwards {where}", "value": (minutes[1] + minutes[2]) / 2}
        process.wait()


def _traced(project: Any) -> Iterator[tuple[float, str, str]]:
    """When, which call, and its path within the run folder."""
    program = project.starts()[0]["pid"]
    for line in (project.stage / "trace").read_text().splitlines():
        found = re.match(r'(\d+) +([\d.]+) (\w+)\((?:\w+<([^>]*)>, )?"([^"]+)"', line)
        if found and int(found[1]) != program:
            path = Path(found[4] or "/", found[5])
            if path.is_relative_to(project.out):
                yield float(found[2]), found[3], str(path.relative_to(project.out))


def crowd(root: Path, _checkout: Path | None, workers: int = 500, minutes: int = 4) -> Iterator[Row]:
    """The store's own calls, by a simulated clock: claims, reviews, ends and looks at the budget.

    To these, each worker adds what it does with its own trial, which `worker` measures.
    """
    project = _frozen(root, 5000, workers)
    folder, draw = SweepFolder.named(project.out, "mine"), random.Random(0)
    _fill(project, 300)
    claimers = [
        Claimer(LiveSweep(folder, posts=True), lambda _owners: set(), Owner("slurm", f"2_{n}", 0, "", "", ""))
        for n in range(workers)
    ]
    events = [(draw.uniform(0, 60), number, None, 0, 0.0) for number in range(workers)]
    heapq.heapify(events)
    with calls_under(project.out) as calls:
        while (event := heapq.heappop(events))[0] < 60 * minutes:
            heapq.heappush(events, _step(claimers[event[1]], *event))
    yield {
        "what": f"calls a second of {workers} workers on the store",
        "value": round(calls.total() / (60 * minutes)),
    }


def _step(claimer: Claimer, now: float, number: int, claim: Any, epochs: int, told: float) -> Any:
    if claim:
        epochs += 1
        if epochs in (1, 3, 9) or now - told >= LONGEST_UNTOLD:
            claim.attempt.beat(Usage(epochs, 0.01), _summary(claim, epochs))
            claimer.look()
            claimer.tell(claim.spec.id)
            told = now
        # The search's own verdicts would only cost time here, so a third go on by lot.
        is_paused = epochs in (1, 3, 9) and random.Random(f"{claim.spec.id}{epochs}").random() > 1 / 3
        if is_paused or epochs == EPOCHS:
            _end(claim, Outcome.PAUSED if is_paused else Outcome.COMPLETED, epochs)
            claimer.tell(claim.spec.id)
            claim = None
    while not claim:
        claimer.look()
        waiting = next(trial for trial in claimer.live.front(frozenset())[::-1] if trial.is_waiting)
        if claim := claimer.take(Run(waiting.id)):
            claim.hand_over()
            epochs, told = 0, now
    return now + EPOCH_SECONDS, number, claim, epochs, told


def listing(root: Path, checkout: Path | None) -> Iterator[Row]:
    project = _frozen(root, 10_000, 1)
    _fill(project, 10_000)
    project.ask_to_cancel()
    for command in ("status", "best"):
        for code in [None, checkout] if checkout else [None]:
            seconds = []
            for _ in range(3):
                began = time.perf_counter()
                _python(project, code, "-m", "tuner", command, "mine")
                seconds.append(time.perf_counter() - began)
            what = f"seconds for {command} at 10,000 trials" + ", baseline" * bool(code)
            yield {"what": what, "value": round(min(seconds), 2)}


def checkpoint(root: Path, _checkout: Path | None) -> Iterator[Row]:
    project = Project(root)
    project.entry(x=[0.5], search={"method": "random", "trials": 1})
    project.run()
    ours = [
        path
        for path in project.out.rglob("*")
        if "sweeps" not in path.parts or "proposals" in path.parts[:-1]
    ]
    theirs = ("format.json", "tmps", "metrics.jsonl", "state")  # the whole folder's, and the program's
    count = sum(path.name not in theirs and not path.match("attempt-*/checkpoints") for path in ours)
    yield {"what": "files and folders of a finished trial", "value": count}

    folder = SweepFolder.named(_frozen(root / "large", 2, 1).out, "mine")
    for spec, how in zip(folder.specs(), ("a pause", "a killed worker"), strict=True):
        trial = Trial(folder.out / spec.id)
        first, second = (
            trial.claim(spec, number, _NOBODY, "mine", 1, fingerprint=folder.version().fingerprint)
            for number in (1, 2)
        )
        assert first and second
        first.take_over(None)
        with (first.checkpoints / "state").open("wb") as file:
            file.writelines([os.urandom(10**6)] * 2000)
        if how == "a pause":
            first.end(Ending(Outcome.PAUSED), Usage(), summarise([], "val_top1", 0))
        began = time.perf_counter()
        trial.hand_over(second)
        yield {"what": f"seconds to hand on 2 GB after {how}", "value": round(time.perf_counter() - began, 3)}
        second.delete_checkpoints()


STARTS = """import json, os, time
with open(os.environ["TUNE_METRICS"], "a") as file:
    print(json.dumps({"val_top1": 1}), file=file)
with open(os.environ["STAGE"] + "/times", "a") as file:
    claimed = os.path.getmtime(os.path.dirname(os.environ["TUNE_PARAMS"]) + "/../trial.json")
    print(time.time(), claimed, file=file)
"""


def large_project(root: Path, checkout: Path | None, trials: int = 7) -> Iterator[Row]:
    """Trials of a project of 2,000 files and 50 MB, whose program does nothing. The releases take turns."""
    starts: dict[Path | None, list[float]] = defaultdict(list)
    cycles: dict[Path | None, list[float]] = defaultdict(list)
    codes = [None, checkout] if checkout else [None]
    for turn, code in enumerate(codes * 3):
        project = _with_many_files(root / str(turn), code, trials)
        subprocess.run(["bash", _script(project)], stdout=subprocess.DEVNULL, check=True)
        times = [[*map(float, line.split())] for line in (project.stage / "times").read_text().splitlines()]
        starts[code] += [started - claimed for started, claimed in times]
        cycles[code] += [after[0] - before[0] for before, after in pairwise(times)]
    for code in codes:
        project = _with_many_files(root / f"traced{bool(code)}", code, 1)
        subprocess.run([*_strace(project), "bash", _script(project)], stdout=subprocess.DEVNULL, check=True)
        calls = sum(str(project.root) in line for line in (project.stage / "trace").read_text().splitlines())
        of = "of a 2,000-file project" + ", baseline" * bool(code)
        yield {"what": f"seconds from claim to start {of}", "value": round(median(starts[code]), 2)}
        yield {"what": f"seconds from start to start {of}", "value": round(median(cycles[code]), 2)}
        yield {"what": f"calls of a worker with one trial {of}", "value": calls}


def _with_many_files(root: Path, checkout: Path | None, trials: int) -> Any:
    """100 folders, in which three files in four are code."""
    project = Project(root)
    for number in range(2000):
        file = project.root / "src" / f"part{number % 100}" / f"f{number}.{'py' if number % 4 else 'json'}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"#" * 25_000)
    (project.root / "train.py").write_text(STARTS)
    project.entry(x=list(range(trials)), epoch=1, resources={"parallel": 1, "cpus": 1})
    _freeze(project, checkout)
    return project


def _script(project: Any) -> Path:
    return SweepFolder.named(project.out, "mine").script(1)


def _strace(project: Any) -> list[Any]:
    return ["strace", "-f", "--seccomp-bpf", "-ttt", "-y", "-e", "trace=%file", "-o", project.stage / "trace"]


PARTS: dict[str, Callable[[Path, Path | None], Iterator[Row]]] = {
    "worker": worker,
    "crowd": crowd,
    "listing": listing,
    "checkpoint": checkpoint,
    "project": large_project,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--baseline", type=Path, metavar="CHECKOUT", help="another release, to measure beside"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows: list[Row] = []
    for name in options.parts:
        with tempfile.TemporaryDirectory() as root:
            rows += PARTS[name](Path(root), options.baseline)
    if options.json:
        print(json.dumps(rows))
    else:
        print_table(["what", "value"], [[row["what"], f"{row['value']:,g}"] for row in rows])


if __name__ == "__main__":
    main()
