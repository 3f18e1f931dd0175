"""Where a command runs: here, or on the host that --on names or the project remembers."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from tuner.cli.views.text import note
from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.remote.hosts import Host
    from tuner.remote.session import Session

ABOUT_HOSTS = ("pull", "install", "remote")  # they run here, and take --on themselves
HERE_UNLESS_ASKED = ("demo", "aliases", "decode", "expand")
READ_COPIES = ("best", "worst", "show", "report", "export", "suggest", "predict", "importance")
NEED_NO_CODE = (*READ_COPIES, "status", "logs", "cancel", "stop", "clean", "queue", "data", "aliases")
READ_INPUT = ("clean",)
WATCHING = {"--watch", "--follow", "-f"}


def run(app: typer.Typer, arguments: list[str]) -> None:
    if arguments == ["--serve-remote"]:
        from tuner.remote.server import serve

        serve()
        return
    name, stays, arguments = _split(arguments)
    if name is not None and arguments and arguments[0] in ABOUT_HOSTS:
        arguments = [arguments[0], f"--on={name}", *arguments[1:]]
    elif arguments and not stays and (name is not None or Path(".tune/remote.json").exists()):
        _route(app, name, arguments)
    app(arguments, prog_name="tune")


def _split(arguments: Sequence[str]) -> tuple[str | None, bool, list[str]]:
    """Take --on and --here out of the arguments. They may stand anywhere before a `--`."""
    name, stays, rest, words = None, False, [], iter(arguments)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word == "--here":
            stays = True
        elif word == "--on" or word.startswith("--on="):
            name = next(words, "") if word == "--on" else word.removeprefix("--on=")
        else:
            rest.append(word)
    if name is not None and stays:
        raise UserError("--on and --here contradict each other; keep one")
    return name, stays, rest


def _route(app: typer.Typer, name: str | None, arguments: list[str]) -> None:
    """Run the command on the host and exit, unless it is to run here as it is."""
    from tuner.remote.hosts import Remembered

    group: Any = typer.main.get_command(app)
    word, command = arguments[0], group.commands.get(arguments[0])
    is_version = word == "--version" and name is not None
    if not is_version and (not command or word in ABOUT_HOSTS or {"-h", "--help"} & _own(arguments)):
        return  # help, and a misspelled command, need no login
    values = command.make_context(word, arguments[1:], resilient_parsing=True).params if command else {}
    remembered = Remembered.read()
    if name is None and (not remembered.default or _stays_here(arguments, values, remembered.default)):
        return
    host = remembered.host(name)
    if _makes_files(word, values):
        original = command.callback
        command.callback = lambda **given: original(**given | {"outs": _pulled(host, given["outs"])})
        group(arguments, prog_name="tune")
    try:
        sys.exit(_run_there(host, arguments))
    except KeyboardInterrupt:
        sys.exit(130)


def _stays_here(arguments: list[str], values: dict[str, Any], default: str) -> bool:
    """Whether the command runs on the laptop although the project remembers a host."""
    from tuner.store.paths import is_run_folder, resolve_out
    from tuner.store.pulled import read_pulled

    if arguments[0] in HERE_UNLESS_ASKED or "--from" in _own(arguments):
        return True
    folders = [resolve_out(str(out)) for out in [*(values.get("outs") or ()), values.get("out")] if out]
    if any(is_run_folder(folder) and not read_pulled(folder) for folder in folders):
        note(f"This runs on {default}. For the sweep of that name on this machine, add --here.")
    return arguments[0] in READ_COPIES and bool(folders) and all(map(read_pulled, folders))


def _makes_files(word: str, values: dict[str, Any]) -> bool:
    """Whether the command writes a page or export, which is wanted on the laptop. Weights need torch."""
    if word == "export":
        from tuner.cli.commands.export import format_of

        output = values.get("output")
        return format_of(values.get("kind"), output and Path(output)) != "weights"
    return word == "report"


def _pulled(host: "Host", outs: Sequence[str] | None) -> list[str]:
    from tuner.remote.pulling import pull
    from tuner.remote.session import open_session

    with open_session(host) as session:
        note(*session.notes())
        return [str(pull(session, out).folder) for out in outs or session.sweeps()]


def _run_there(host: "Host", arguments: list[str]) -> int:
    from tuner.control.sending import entries_brought_back
    from tuner.remote import running
    from tuner.remote.session import open_session

    word = arguments[0]
    if word == "init" and not Path("models/parameters.json").exists():
        # Otherwise the host would write its own, which would be in the way of ours.
        from tuner.cli.commands.init import create_project_files, own_script

        create_project_files(has_recipes="--recipes" in arguments or not own_script())
    with open_session(host) as session:
        note(*session.notes())
        if word not in (*NEED_NO_CODE, "--version"):
            _send_code(session, arguments)
        only_watches = bool(WATCHING & _own(arguments))
        with entries_brought_back(session, arguments) if word == "try" else nullcontext():
            return running.run(session, arguments, reads_input=word in READ_INPUT, only_watches=only_watches)


def _own(arguments: Sequence[str]) -> set[str]:
    """The arguments before a `--`. The rest are for the user's program."""
    return set(takewhile("--".__ne__, arguments))


def _send_code(session: "Session", arguments: list[str]) -> None:
    from tuner.common.wording import count
    from tuner.control.sending import plan_shipment
    from tuner.remote import code
    from tuner.remote.hosts import Remembered
    from tuner.workspace.manifest import some_of

    shipment, host = plan_shipment(arguments), session.host
    sent, removed = code.send(session, shipment.files)
    if sent or removed:
        gone = f", and removed {removed} that you deleted" if removed else ""
        note(f"Sent {count(sent, 'file')} to {host.name}:{session.folder}{gone}.")
    if sent and shipment.left:
        note(f"Not sent, being shared or omitted: {some_of(shipment.left)}.")
    remembered = Remembered.read()
    if host.name not in remembered.hosts:
        remembered.hosts[host.name] = host
        remembered.save()
        note(f"Commands about it need --on {host.name} too, unless you run `tune remote {host.name}` once.")
