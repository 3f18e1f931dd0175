from typing import Annotated

from tuner.cli import options
from tuner.cli.commands.submit import wait_for_result
from tuner.cli.options import argument
from tuner.cli.views.text import paragraph, print_lines


def add(
    out: options.Out,
    values: Annotated[list[str], argument("KEY=VALUE...", "Keys left out get the best trial's values.")],
    entry: options.Entry = None,
    wait: options.Wait = False,
) -> None:
    """Add one configuration, and train it to its end."""
    from tuner.cli.views.submission import announce
    from tuner.control import steering
    from tuner.space.entries.overrides import Override
    from tuner.store.paths import resolve_out
    from tuner.store.sweeps.folder import sweeps_in

    folder = steering.only_sweep(sweeps_in(resolve_out(out), entry))
    record, submitted = steering.add(folder, dict(map(Override.parse, values)))
    print_lines(paragraph(f"Trial {record.short_id} is {record.config}", hang=2))
    announce(submitted, hints=not wait)
    if wait:
        wait_for_result(folder.out, submitted.sweep.name)
