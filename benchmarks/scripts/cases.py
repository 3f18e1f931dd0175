"""One sample script, taken from `tune try` to `tune best` as its user would take it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PROFILE = {"extends": "workstation", "fake_gpus": True}


class Verdict(StrEnum):
    RIGHT = "right"
    REFUSED = "refused"
    NO_WINNER = "no winner"
    WRONG = "WRONG WINNER"
    CHANGED = "CHANGED FILE"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Case:
    """A sample's `case.json`."""

    folder: Path
    words: str  # "try" in the file: what follows `tune try`
    key: str  # the setting to search, as the script spells it
    values: list[Any]  # that the sweep tries, in place of the drafted range
    best: Any  # the one of them that is truly best, as found by running the script by hand
    style: str = ""
    needs: list[str] = field(default_factory=list)  # modules without which it is skipped

    @property
    def name(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    remark: str = ""
    continues: str = ""
    output: str = ""


def cases_in(folder: Path) -> list[Case]:
    found = {path.parent: json.loads(path.read_text()) for path in sorted(folder.glob("*/case.json"))}
    return [Case(place, keys.pop("try"), **keys) for place, keys in found.items()]


def run_case(case: Case, top: Path) -> Result:
    if missing := [name for name in case.needs if not find_spec(name)]:
        return Result(Verdict.SKIPPED, f"it needs {', '.join(missing)}")
    project = top / "home" / "project"
    shutil.copytree(case.folder, project, ignore=shutil.ignore_patterns("case.json", "__pycache__"))
    for shared in filter(Path.is_file, case.folder.parent.iterdir()):
        shutil.copy(shared, project)
    (top / "profiles").mkdir()
    (top / "profiles" / "bench.json").write_text(json.dumps(PROFILE))
    before, printed = _files(project), []

    def tune(*words: str) -> subprocess.CompletedProcess[str]:
        env = os.environ | {"TUNE_CONFIG_DIR": str(top), "HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline"}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        command = [sys.executable, "-m", "tuner", *words]
        done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
        printed.append(f"$ tune {shlex.join(words)}\n{done.stdout * ('--json' not in words)}{done.stderr}")
        return done

    tried = tune("try", "--cluster", "bench", "--name", "mine", *shlex.split(case.words))
    continues = {"ok": "yes", "later": "not shown"}.get(
        next((line.split()[0] for line in tried.stdout.splitlines() if line[7:].startswith("continues")), ""),
        "no",
    )
    if tried.returncode:
        verdict, remark, continues = Verdict.REFUSED, tried.stderr.strip().partition("\n")[0], ""
    elif (settings := _settings(case, project)) is None:
        verdict, remark = Verdict.NO_WINNER, f"the draft does not search {case.key}"
    else:
        key, changes = settings
        tune("submit", "mine", "--cluster", "bench", "--wait", *(f"--set={each}" for each in changes))
        verdict, remark = _judge(case, key, json.loads(tune("best", "mine", "--json").stdout or "[]"))
    after = _files(project)
    if changed := [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]:
        verdict, remark = Verdict.CHANGED, ", ".join(changed)
    return Result(verdict, remark, continues, "\n".join(printed))


def _settings(case: Case, project: Path) -> tuple[str, list[str]] | None:
    """The drafted key, and the `--set`s that search its `values` alone, with the other keys as they were."""
    entry = json.loads((project / "models" / "parameters.json").read_text())["mine"]
    key = next((key for key in entry if key.replace("-", "_") == case.key.replace("-", "_")), None)
    if key is None:
        return None
    values = entry["search"].get("baseline", {}) | {key: case.values, "search.baseline": None}
    values |= {"search.method": "auto", "search.confirm": {"top": 1, "seeds": 2}}  # auto, as for a range
    return key, [f"{name}={json.dumps(value)}" for name, value in values.items()]


def _judge(case: Case, key: str, ranking: list[dict[str, Any]]) -> tuple[Verdict, str]:
    if not ranking:
        return Verdict.NO_WINNER, "the sweep ranked nothing"
    winner = ranking[0]["params"][key]
    remark = f"{key}={winner} scored {ranking[0]['value']:.4g}"
    return Verdict.RIGHT if winner == case.best else Verdict.WRONG, remark


def _files(project: Path) -> dict[str, bytes]:
    """All that is in and beside the project, but for the entry and the run folder."""
    own = (project / "runs" / "mine", project / "models" / "parameters.json")
    paths = (path for path in project.parent.rglob("*") if not any(map(path.is_relative_to, own)))
    return {str(path.relative_to(project.parent)): path.read_bytes() for path in paths if path.is_file()}
