"""The one place that runs Slurm's commands."""

import os
import pwd
import re
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from tuner.common.errors import UserError
from tuner.space.schema.quantities import parse_time

ARRAY_TOO_LARGE = "Invalid job array specification"
QUOTA_FULL = r"MaxSubmitJob|GrpSubmitJob|job submit limit|temporarily unable to accept job"
NO_ANSWER = (
    r"timed out|Unable to contact slurm controller|Zero Bytes were transmitted|Connection (reset|refused)"
)
NOT_INSTALLED = "not found; run this on a login node, or use --cluster workstation"

# Reasons for which a job that was accepted waits for ever.
HELD_BY_SLURM = r"requeued.held|requeued.in.held"
HELD = rf"JobHeld|{HELD_BY_SLURM}"
NEVER_FITS = r"PartitionTimeLimit|PartitionConfig|Max\w*Per(Job|Node)"

ADVICE = {
    ARRAY_TOO_LARGE: "the site allows no array of this size; lower --parallel or the profile's max_array",
    r"MaxWall|time limit is invalid|PartitionTimeLimit": "lower --time; long trials go on in further jobs",
    r"PartitionConfig": "lower --time, --gpus or --nodes to what `sinfo -o '%P %l %G %D'` lists",
    r"MaxGRES|MaxTRES|MaxCpu|MaxNode|MaxMem": "lower --gpus or --nodes to what your account may use",
    QUOTA_FULL: "you have as many jobs queued as the site allows; try again when some have ended",
    r"Invalid account|specify.*account": "give an account of yours with --account; `sshare -U` lists them",
    r"[Ii]nvalid partition": "set resources.partition to one that `sinfo` lists, or leave it out",
    r"can't be reached now|No cluster .* known|database.*cluster": (
        "set resources.cluster to one that `sacctmgr show clusters` lists, or leave it out"
    ),
    r"Invalid qos": "set resources.qos to one of yours, or leave it out",
    r"Invalid feature": "set resources.constraint to a feature that `sinfo -o %f` lists",
    r"Invalid generic resource|node configuration is not available|can ?not be satisfied|Node count": (
        "compare --gpus, --nodes, cores and memory with what `sinfo -o '%P %G %c %m'` lists"
    ),
    NO_ANSWER: "Slurm's controller is not answering; try again later, or use --cluster workstation",
}


class Phase(StrEnum):
    """What a job's state says about its processes."""

    WAITING = auto()
    RUNNING = auto()
    ENDING = auto()
    ENDED = auto()
    UNKNOWN = auto()  # and so not dead


PHASES = {
    Phase.WAITING: ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD"),
    Phase.RUNNING: ("RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"),
    Phase.ENDING: ("COMPLETING", "STAGE_OUT"),
    Phase.ENDED: (
        *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"),
        *("PREEMPTED", "BOOT_FAIL", "DEADLINE", "REVOKED"),
    ),
}
KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
JOB_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "TMPDIR", "HOSTNAME")


class SlurmError(UserError):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(f"{command}: {explain_refusal(stderr)}")
        self.stderr = stderr

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.stderr) is not None


@dataclass(frozen=True)
class Job:
    """A job, or one task of an array."""

    id: str
    phase: Phase
    restarts: int
    seconds_left: int | None
    seconds_used: int
    reason: str  # why it waits
    comment: str  # its token, where it has one
    user: str = ""
    is_preempted: bool = False  # it is in its grace time
    time_limit: int | None = None  # seconds
    start: str = ""  # when it started, or when Slurm expects it to

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    def waits_because(self, pattern: str) -> bool:
        return self.phase == Phase.WAITING and re.search(pattern, self.reason) is not None


def explain_refusal(stderr: str) -> str:
    if "configuration source" in stderr:  # after lines about DNS, where it looks last
        return (
            "Slurm's commands are installed here, but no cluster is configured.\n"
            "What to do: log in to the cluster, or run without Slurm: tune init --cluster workstation"
        )
    said = [re.sub(r"^\w+: (error: )?", "", line).strip() for line in stderr.splitlines()]
    advice = next((advice for pattern, advice in ADVICE.items() if re.search(pattern, stderr)), None)
    return "; ".join(filter(None, said)) + (f"\nWhat to do: {advice}." if advice else "")


def clean_environment(cluster: str = "") -> dict[str, str]:
    """Ours, without what would bend a query or leak from the job we run in into a new one.

    Slurm's commands go to the cluster that SLURM_CLUSTERS names. A job reaches its own without that, and so
    without asking the accounting database where it is.
    """
    is_elsewhere = cluster not in ("", os.environ.get("SLURM_CLUSTER_NAME"))
    in_job = "SLURM_JOB_ID" in os.environ
    # SBATCH_ variables would beat the script's own lines.
    dropped = ("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "PMI_", "PMIX_")
    return {
        name: value
        for name, value in os.environ.items()
        if name in KEPT_VARIABLES or not (name.startswith(dropped) or (in_job and name in JOB_VARIABLES))
    } | ({"SLURM_CLUSTERS": cluster} if is_elsewhere else {})


def run(
    argv: Sequence[str], cluster: str, *, timeout: float = 60, stdin: str = "", cwd: Path | None = None
) -> str:
    """The command's answer. `cluster` is empty for the one that answers by default."""
    try:
        result = subprocess.run(
            argv,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            cwd=cwd,
            env=clean_environment(cluster),
        )
    except FileNotFoundError:
        raise SlurmError(argv[0], NOT_INSTALLED) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(argv[0], f"timed out after {timeout:.0f} s") from None
    # squeue exits 0 for a user whom it does not know, and its silence would then say that all jobs are gone.
    if result.returncode or "error: Invalid user" in result.stderr:
        raise SlurmError(argv[0], result.stderr or f"exit status {result.returncode}")
    # `sbatch --test-only` answers on standard error.
    answer = result.stdout or (result.stderr if "--test-only" in argv else "")
    return re.sub(r"(?m)^CLUSTER: \S+\n", "", answer)


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def configuration(cluster: str = "") -> dict[str, str]:
    text = run(["scontrol", "show", "config"], cluster)
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", text, re.MULTILINE))


def longest_time(partitions: str | None, cluster: str) -> int | None:
    """The seconds that these partitions, or the default one, allow. None where no limit is known."""
    limits = []
    for line in (ask(["sinfo", "--noheader", "--all", "-o", "%P %l"], cluster) or "").splitlines():
        name, _, limit = line.strip().partition(" ")
        if name.rstrip("*") in partitions.split(",") if partitions else name.endswith("*"):
            limits.append(seconds_in(limit))
    return max(filter(None, limits), default=None) if all(limits) else None


def phase_of(state: str) -> Phase:
    """The phase of a job's state, also as Slurm cuts or decorates it: `OUT_OF_ME+`, `CANCELLED by 7`."""
    word = (state.upper().split() or [""])[0]
    cut = word.endswith("+") and len(word) > 1
    phases = {
        phase
        for phase, states in PHASES.items()
        if any(name.startswith(word[:-1]) if cut else name == word for name in states)
    }
    return phases.pop() if len(phases) == 1 else Phase.UNKNOWN


def queue(cluster: str, others: Collection[str] = ()) -> dict[str, Job]:
    """All jobs of the user, and of these others, that the controller remembers, in one call."""
    names = "JobArrayID State RestartCnt TimeLeft TimeUsed TimeLimit StartTime Reason Partition UserName"
    names += " PreemptTime WorkDir Comment"
    fields = ":|,".join(names.split()) + ":"
    # By number: Slurm 26.05 refuses some names.
    users = ",".join(map(str, [os.getuid(), *(pwd.getpwnam(name).pw_uid for name in others)]))
    # No --jobs: one forgotten id fails the whole call.
    text = run(
        ["squeue", "--noheader", "--array", "--all", "--states=all", "-u", users, "-O", fields], cluster
    )
    jobs = {}
    for line in text.splitlines():
        parts = [part.strip() for part in line.split("|", 11)]
        if len(parts) == 12 and parts[2].isdecimal():
            (
                job_id,
                state,
                restarts,
                left,
                used,
                limit,
                start,
                reason,
                partitions,
                user,
                preempted,
                free_text,
            ) = parts
            token = "".join(re.findall(r"\btune-[0-9a-f]{12}\b", free_text)[-1:])
            if "," in partitions and re.search(NEVER_FITS, reason):
                reason = ""  # it is about one of the job's partitions, and another may take it
            times = seconds_in(left), seconds_in(used) or 0
            phase = phase_of(state)
            is_preempted = phase == Phase.RUNNING and preempted[:1].isdecimal()
            jobs[job_id] = Job(
                job_id,
                phase,
                int(restarts),
                *times,
                reason,
                token,
                user,
                is_preempted,
                seconds_in(limit),
                start,
            )
    if text.strip() and not jobs:  # which is no evidence that jobs are gone
        raise SlurmError("squeue", f"its answer cannot be read: {text.strip()[:200]}")
    return jobs


def seconds_in(text: str) -> int | None:
    """The seconds in one of Slurm's times; None for such words as UNLIMITED."""
    if not re.fullmatch(r"[\d:-]+", text):
        return None
    return parse_time(text) if text.strip("0:-") else 0


def sbatch(script: Path, options: Sequence[str], cluster: str, cwd: Path) -> str:
    """Submit a job, and return its id.

    It runs sbatch in the run folder: some sites refuse jobs from /home.
    """
    answer = run(["sbatch", "--parsable", *options, str(script)], cluster, cwd=cwd, timeout=120)
    ids = re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE)  # sites print banners around it
    if not ids:
        raise SlurmError("sbatch", f"timed out or gave no job id: {answer.strip()}")
    return str(ids[-1])


def ask(argv: Sequence[str], cluster: str) -> str | None:
    """The answer of a command that we can do without; None when it failed."""
    try:
        return run(argv, cluster, timeout=30)
    except SlurmError:
        return None


def scontrol(cluster: str, *words: str) -> bool:
    """Run scontrol, and return whether it succeeded."""
    return ask(["scontrol", *words], cluster) is not None


def cancel(job_ids: Sequence[str], cluster: str, *, only_waiting: bool = False) -> bool:
    argv = ["scancel", *(["--state=PENDING"] if only_waiting else []), *job_ids]
    return not job_ids or ask(argv, cluster) is not None


def run_on_each_node(nodes: int, argv: Sequence[str]) -> None:
    """Run a command on each node of the job that we are in. It is for tidying, and may fail."""
    srun = ["srun", "--overlap", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", *argv]
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(srun, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
