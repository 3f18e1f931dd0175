"""What a check of `tune doctor` says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tuner.errors import UserError
from tuner.store.profile import JobRequest
from tuner.wording import count

Status = Literal["ok", "warning", "failed", "skipped"]
Answer = tuple[Status, str]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str  # for a warning or a failure, it ends with the fix


def finding(check: str, examine: Callable[[], Answer], *, after: Finding | None = None) -> Finding:
    """A check that stands on a failed one is skipped, so that each fault is told once."""
    if after and after.status == "failed":
        return Finding(check, "skipped", f"mend the {after.check} check first")
    try:
        return Finding(check, *examine())
    except UserError as error:
        return Finding(check, "failed", str(error).removeprefix(f"{check}: "))


def describe_request(request: JobRequest) -> str:
    gpus = count(request.gpus, f"{request.gpu_type or ''} GPU".strip())
    cores = request.cpus_per_task * request.tasks_per_node
    parts = [gpus if request.gpus else "no GPU", count(cores, "core")]
    if request.memory:
        parts.append(f"{request.memory / 1024:.4g} GB")
    return ", ".join(parts) + (f" on each of {request.nodes} nodes" if request.nodes > 1 else "")
