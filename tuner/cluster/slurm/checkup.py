"""The checks of `tune doctor` that ask Slurm. None of them submits a job."""

import re
from pathlib import Path

from tuner.cluster.backend import Answer
from tuner.cluster.scripts import render_script
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm import survey
from tuner.cluster.slurm.queue import spell_start
from tuner.cluster.slurm.request import check_account, check_installed, cluster_for, resolve
from tuner.cluster.storage.quotas import nearest_existing
from tuner.common.errors import UserError
from tuner.space.schema.quantities import format_time
from tuner.space.sweep import Resources
from tuner.store.profile import JobRequest, Profile

LOW_SHARE = 0.2


def controller_answers(profile: Profile, resources: Resources) -> Answer:
    check_installed(profile)
    config = slurm.configuration(cluster_for(profile, resources))
    return "ok", f"Slurm {config.get('SLURM_VERSION')} answers, for the cluster {config.get('ClusterName')}"


def accepts(profile: Profile, resources: Resources, account: str | None, out: Path) -> Answer:
    request = resolve(profile, resources, account)
    check_account(profile, request)
    folder = nearest_existing(out)
    workers = min(request.parallel, profile.max_array)
    for choice in reversed(request.choices):  # the first is the one that is described
        script = render_script(profile, choice, ["true"], "doctor", workers, log_folder=Path("/"))
        argv, cwd = ["sbatch", "--test-only"], folder if folder.is_dir() else None
        answer = slurm.run(argv, request.cluster, stdin=script, cwd=cwd)
    start, partition = (re.search(words + r" (\S+)", answer) for words in ("to start at", "in partition"))
    _check_time_limit(request, partition and partition[1])
    where = f" in the partition {partition[1]}" if partition else ""
    whom = f" for {request.account}" if request.account else ""
    what = f"{request.describe()} for {format_time(request.time)}"
    return "ok", f"Slurm accepts {what}{where}{whom}; {spell_start(start and start[1])}"


def _check_time_limit(request: JobRequest, partition: str | None) -> None:
    """Refuse a job that is too long. Many sites would accept it, and leave it waiting for ever."""
    if request.qos:
        return  # it may lift both limits
    member = survey.membership(slurm.configuration(request.cluster).get("ClusterName"), request.account)
    kinds = [kind for kind in survey.node_kinds(request.cluster) if kind.partition == partition]
    limits = [(kind.max_time, f"the partition {partition}") for kind in kinds]
    for limit, whose in [*limits, (member.max_time, "your account")]:
        if limit and request.time > limit:
            raise UserError(
                f"{whose} allows {format_time(limit)}, so a job of {format_time(request.time)} would "
                f"wait for ever; use --time {format_time(limit)}"
            )


def fair_share(profile: Profile, resources: Resources, account: str | None) -> Answer:
    argv = ["sshare", "-U", "-u", slurm.user_name(), "-n", "-P", "-o", "Account,FairShare"]
    cluster = cluster_for(profile, resources)
    # Unlike the other commands, sshare does not read SLURM_CLUSTERS.
    text = slurm.ask([*argv, f"--clusters={cluster}"] if cluster else argv, "") or ""
    shares = {name: float(share) for name, share in re.findall(r"^\s*(\S+)\|([\d.]+)$", text, re.MULTILINE)}
    account = account or profile.account
    kind = "cpu" if resources.gpus == 0 else "gpu"  # the Alliance keeps the two apart
    ours = [name for name in shares if not account or name in (account, f"{account}_{kind}")]
    if not ours:
        return "skipped", "Slurm reports no fair share for this account"
    name = min(ours, key=shares.__getitem__)
    detail = f"{name} stands at {shares[name]:.2f}, where 1 is the front of the queue"
    if shares[name] >= LOW_SHARE:
        return "ok", detail
    best = max(shares, key=shares.__getitem__)
    other = f", or charge {best} ({shares[best]:.2f})" if shares[best] >= LOW_SHARE else ""
    return "warning", f"{detail}, so expect to wait; ask for a shorter --time or fewer GPUs{other}"
