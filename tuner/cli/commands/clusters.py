from typing import Annotated

from tuner.cli import options
from tuner.cli.options import option
from tuner.cli.views.tables import print_table
from tuner.cli.views.text import paragraph, print_json, print_lines


def clusters(
    hostname: Annotated[str | None, option("NAME", "Choose as on a machine of this name.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the cluster profiles, and which is chosen here and why."""
    from tuner.cluster.profiles.detection import all_profiles, detect

    chosen, why = detect(hostname)
    profiles = sorted(all_profiles(), key=lambda profile: profile.name)
    if as_json:
        print_json(
            {
                "name": profile.name,
                "detected": profile.name == chosen.name,
                "why": why if profile.name == chosen.name else None,
                "description": profile.description,
            }
            for profile in profiles
        )
        return
    from tuner.cluster.backend import backend_of
    from tuner.cluster.slurm.request import spell_counts
    from tuner.space.schema.quantities import format_time

    rows = []
    for profile in profiles:
        mark = "*" if profile.name == chosen.name else ""
        has_queue = backend_of(profile).has_queue
        gpus = f"{spell_counts(profile.gpus)} {profile.gpu_type or ''}" if has_queue else None
        longest = profile.max_time and format_time(profile.max_time)
        rows.append([mark, profile.name, profile.description, gpus, longest])
    print_table(["", "name", "site", "GPUs per node", "longest job"], rows)
    print_lines(["", *paragraph(f"* {chosen.name} is chosen, because {why}.")])
