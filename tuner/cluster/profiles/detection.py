"""Which site this is."""

import os
import re
import shutil
import socket

from tuner.cluster.backend import backend_of
from tuner.cluster.profiles.files import load_profile, profile_files
from tuner.cluster.profiles.user_settings import load_settings
from tuner.common.errors import UserError
from tuner.store.profile import Profile

# The Alliance's software stack sets this on machines that are none of its sites.
NO_SITE = ("", "computecanada")


def choose_profile(name: str | None) -> Profile:
    """The profile of that name, or else the one for this machine."""
    return load_profile(name) if name else detect()[0]


def all_profiles() -> list[Profile]:
    """Every profile, users' own first. A name that starts with `_` is only there to be extended."""
    return [load_profile(name) for name in profile_files() if not name.startswith("_")]


def detect(hostname: str | None = None) -> tuple[Profile, str]:
    """The profile for this machine, or for one with that name, and why."""
    settings = load_settings()
    if settings.cluster and hostname is None:
        source = settings.sources["cluster"]
        try:
            return load_profile(settings.cluster), f"{source} says so"
        except UserError as error:
            raise UserError(f"{source}: cluster: {error}") from None
    profiles = all_profiles()
    for profile in profiles:
        for variable, value in profile.variables.items():
            if _site_named_by(variable) == value.lower():
                return profile, f"{variable} is {os.environ[variable]}"
    has_slurm = shutil.which("sbatch") is not None
    # A site whose variable names another site is not this one, whatever the host is called.
    possible = [
        profile
        for profile in profiles
        if all(_site_named_by(variable) in NO_SITE for variable in profile.variables)
        and profile.hosts
        and (has_slurm or hostname or not backend_of(profile).has_queue)
    ]
    if possible:
        host = (hostname or full_hostname()).strip().rstrip(".")
        for profile in possible:
            if any(re.fullmatch(pattern, host, re.IGNORECASE) for pattern in profile.hosts):
                return profile, f"the host name is {host}"
    if has_slurm:
        return load_profile("local"), "sbatch is here, and no site has this host name"
    return load_profile("workstation"), "there is no sbatch here"


def full_hostname() -> str:
    """This machine's name, as `hostname -f` gives it."""
    name = socket.gethostname()
    if "." in name:
        return name
    try:
        canonical = socket.getaddrinfo(name, None, flags=socket.AI_CANONNAME)[0][3]
    except OSError:
        return name
    return canonical if canonical.lower().startswith(name.lower() + ".") else name


def _site_named_by(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
