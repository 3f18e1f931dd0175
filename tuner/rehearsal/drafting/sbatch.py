"""Turns `#SBATCH` lines, and the options of `srun`, into an entry's `resources`."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

_SHORT = {
    "A": "account", "a": "array", "c": "cpus-per-task", "C": "constraint", "D": "chdir", "d": "dependency",
    "e": "error", "G": "gpus", "J": "job-name", "M": "clusters", "N": "nodes", "n": "ntasks", "o": "output",
    "p": "partition", "q": "qos", "t": "time", "w": "nodelist", "x": "exclude",
}  # fmt: skip
_SAME = {
    "time": "time", "mem": "memory", "partition": "partition", "qos": "qos", "constraint": "constraint",
    "mail-user": "mail",
}  # fmt: skip
# tune names its jobs and logs, and requeues, signals and orders them itself.
_OURS = "output error job-name open-mode comment signal requeue no-requeue mail-type wait array dependency"
_OURS += " begin hold chdir export time-min parsable"
_WITHOUT_VALUE = "exclusive label unbuffered overlap pty kill-on-bad-exit exact verbose quiet l u K v Q"


@dataclass
class Request:
    resources: dict[str, Any] = field(default_factory=dict)
    account: str | None = None
    tasks_per_node: int = 1
    left_out: list[str] = field(default_factory=list)


def directives_in(text: str) -> tuple[dict[str, str], list[str]]:
    """The options, and the lines that Slurm ignores because a command stands above them."""
    options: dict[str, str] = {}
    ignored, is_header = [], True
    for line in text.splitlines():
        is_header &= not line.strip() or line.lstrip().startswith("#")
        if line.startswith("#SBATCH") and is_header:
            with suppress(ValueError):  # a quote that is never closed
                options |= take_options(shlex.split(line.removeprefix("#SBATCH"), comments=True))
                continue
        ignored += [line.strip()] * line.startswith("#SBATCH")
    return options, ignored


def take_options(words: list[str]) -> dict[str, str]:
    """Removes the leading options from `words`, and returns them by their long names."""
    options = {}
    while words and (found := re.fullmatch(r"--([\w-]+)(?:=(.*))?|-(\w)=?(.+)?", words[0], re.DOTALL)):
        name, value = found[1] or found[3], found[2] or found[4]
        words.pop(0)
        if value is None and words and not words[0].startswith("-") and name not in _WITHOUT_VALUE.split():
            value = words.pop(0)
        options[_SHORT.get(name, name)] = value or ""
    return options


def request_from(given: dict[str, str]) -> Request:
    options = {re.sub("^tasks-per", "ntasks-per", name): value for name, value in given.items()}

    def number(name: str) -> int:
        found = re.match(r"\d+", options.pop(name, ""))
        return int(found[0]) if found else 0

    request, nodes = Request(account=options.pop("account", None)), number("nodes") or 1
    total, tasks = number("ntasks"), number("ntasks-per-node")
    request.tasks_per_node = tasks = tasks or max(1, total // nodes)
    resources, gpus = request.resources, 0
    others = [each for each in options.pop("gres", "").split(",") if each]
    asked = [(each.removeprefix("gpu").lstrip(":") or "1", 1.0) for each in others if each.startswith("gpu")]
    factors = {"gpus": 1 / nodes, "gpus-per-node": 1, "gpus-per-task": tasks}
    asked += [(options.pop(name), factor) for name, factor in factors.items() if name in options]
    for text, factor in asked[-1:]:
        kind, _, count = text.rpartition(":") if text.rpartition(":")[2].isdigit() else (text, "", "1")
        gpus = max(1, round(int(count) * factor)) if int(count) else 0
        resources |= {"gpu_type": kind} if kind else {}
    resources |= {"gpus": gpus} if given else {}
    resources |= {"nodes": nodes} if nodes > 1 else {}
    if cpus := max(number("cpus-per-task") * tasks, number("cpus-per-gpu") * gpus):
        resources["cpus"] = cpus
    for name, units in (("mem-per-cpu", cpus or tasks), ("mem-per-gpu", gpus)):
        if size := re.fullmatch(r"(\d+)([KMGT]?)B?", options.get(name, "").upper()):
            resources["memory"] = f"{int(size[1]) * max(units, 1)}{size[2] or 'M'}"
            del options[name]
    request.left_out += [f"--gres={each}" for each in others if not each.startswith("gpu")]
    for name, value in options.items():
        option = ("--" if name[1:] else "-") + name + (("=" if name[1:] else " ") + value if value else "")
        if name in _SAME and value not in ("", "0"):
            resources[_SAME[name]] = value
        elif name in _OURS.split():
            request.left_out.append(option)
        else:
            resources.setdefault("sbatch", []).append(option)
    return request
