import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options
from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import note
from tuner.common.errors import UserError

DEFAULT = Path("train.sif")


class Base(StrEnum):
    debootstrap = "debootstrap"
    docker = "docker"


def image(
    file: Annotated[Path, argument("[FILE]", "The image to build or check.")] = DEFAULT,
    check: Annotated[bool, flag("--check", "Only check an image or environment.")] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Only print the definition file.")] = False,
    base: Annotated[
        Base | None, typer.Option(help="Where Debian comes from. Default: debootstrap for root, else docker.")
    ] = None,
    mirror: Annotated[str | None, option("URL", "The Debian mirror for debootstrap.")] = None,
    wheels: Annotated[Path | None, option("FOLDER", "Take Python packages only from this folder.")] = None,
    package: Annotated[list[str] | None, option("NAME", "A further pip requirement; repeatable.")] = None,
    cuda: Annotated[
        int | None,
        option("BUILD", "torch's CUDA build, as 126. Default: by the site's GPUs.", minimum=100),
    ] = None,
    sandbox: Annotated[bool, flag("--sandbox", "Build a folder, not one file.")] = False,
    cluster: Annotated[str | None, options.cluster_option("The profile whose modules to load.")] = None,
) -> None:
    """Build the training image with pinned versions, and check it."""
    from tuner.cluster.profiles.detection import choose_profile
    from tuner.control import image as images

    profile, file = choose_profile(cluster), file.expanduser()
    text = images.definition(
        base or images.default_base(),
        mirror=mirror or images.MIRROR,
        wheels=wheels,
        packages=package or (),
        cuda=cuda or images.default_cuda(profile),
    )
    if dry_run:
        print(text, end="")
        return
    try:
        images.load_modules(profile)
    except UserError as error:
        note(str(error))  # Apptainer may be on PATH without them
    if check:
        inside = images.check_for_trainer(file, profile)
    else:
        inside = images.build(file, text, profile, sandbox=sandbox)
    print(f"{file} works: {inside.summary()}")
    print(f"Make it your default with: tune init --image {shlex.quote(str(file))}")
