"""`tune remote`, `tune install` and `tune pull`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import note
from tuner.common.errors import UserError
from tuner.common.wording import count, spell_bytes

On = Annotated[str | None, option("HOST", "The host. Default: the project's.", "--on")]


def remote(
    name: Annotated[str | None, argument("[HOST]", "What you would give to ssh.")] = None,
    folder: Annotated[
        str | None, option("PATH", "The project's folder there. Default: ~/tune-projects/NAME.")
    ] = None,
    setup: Annotated[str | None, option("LINE", "Run there first, as 'module load python'.")] = None,
    forget: Annotated[bool, flag("--forget", "Run commands here again, and log out.")] = False,
    on: On = None,
) -> None:
    """Remember a host for this project. Its commands then run there without --on."""
    from tuner.remote.hosts import Remembered
    from tuner.remote.ssh import disconnect

    remembered, name = Remembered.read(), name or on
    changes = {
        key: value or None for key, value in (("folder", folder), ("setup", setup)) if value is not None
    }
    if forget:
        for each in remembered.hosts:
            disconnect(each)
        if remembered.default:
            remembered.default = None
            remembered.save()
    elif name or changes:
        host = replace(remembered.host(name), **changes)  # type: ignore[arg-type]
        remembered.default, remembered.hosts[host.name] = host.name, host
        remembered.save()
    if not remembered.default:
        print("This project's commands run on this machine; `tune remote HOST` changes that.")
        return
    host = remembered.host(None)
    print(f"This project's commands run on {host.name}; --here keeps one on this machine.")
    for label, value in (("Folder", host.folder), ("Setup", host.setup)):
        if value:
            print(f"  {label:<7} {value}")


def install(
    train: Annotated[bool, flag("--train", "With torch, for the built-in trainer without an image.")] = False,
    on: On = None,
) -> None:
    """Install this tune on a host, in ~/.local/share/tune."""
    from tuner.remote import installing
    from tuner.remote.hosts import Remembered
    from tuner.remote.session import open_session

    host = Remembered.read().host(on)
    installing.install(host, with_trainer=train, on_step=lambda step: note(f"{step}..."))
    with open_session(host) as session:
        print(f"{host.name} now has tune {session.release}.")


def pull(
    outs: Annotated[
        list[str] | None, argument("[OUT]...", "Run folders, as the host names them. Default: all.")
    ] = None,
    weights: Annotated[bool, flag("--weights", "Also the winner's checkpoints and output.")] = False,
    trial: Annotated[str | None, option("TRIAL", "The weights of this trial instead.")] = None,
    to: Annotated[Path | None, option("FOLDER", "Default: the same name under runs/.")] = None,
    on: On = None,
) -> None:
    """Bring results from the host, to read them offline. Only changes travel."""
    from tuner.remote import pulling
    from tuner.remote.hosts import Remembered
    from tuner.remote.session import open_session
    from tuner.report.load.folders import as_typed, short_path
    from tuner.store.paths import resolve_out
    from tuner.store.pulled import read_pulled

    if to and len(outs or ()) != 1:
        raise UserError("--to is the place of one sweep; name exactly one OUT")
    remembered, to = Remembered.read(), to and to.expanduser()
    for out in outs or [""]:
        # A copy knows where it came from.
        copy = read_pulled(to or resolve_out(out)) if out and not on else None
        host = pulling.host_of(copy) if copy else remembered.host(on)
        with open_session(host) as session:
            note(*session.notes())
            if copy and not to:
                pairs: list[tuple[str, Path | None]] = [(copy.source, resolve_out(out))]
            else:
                pairs = [(each, to) for each in ([out] if out else session.sweeps())]
            for source, place in pairs:
                done = pulling.pull(session, source, place, weights=weights or bool(trial), trial=trial)
                what = f"{count(done.files, 'file')} changed, {spell_bytes(done.size)}"
                print(f"{short_path(done.folder)}: {what if done.files else 'up to date'}, from {host.name}")
                for path in done.weights:
                    print(f"  {shlex.quote(short_path(path))}")
    if len(outs or ()) == 1:
        print(f"\n  tune best {as_typed(done.folder)}   # also report, show and export; they work offline")
