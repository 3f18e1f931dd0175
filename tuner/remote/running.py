"""Runs one command on the host as if it ran here: its two outputs, its terminal, Ctrl-C and its status."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
import threading
import time
import tty
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue

from tuner.remote.session import Session
from tuner.remote.ssh import Unreachable
from tuner.remote.wire import Message, Wire

TERMINAL_VARIABLES = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES")
STREAMS = (1, 2)
PATIENCE = 600  # seconds that a command goes on without its laptop, before it gets a Ctrl-C


def run(session: Session, arguments: Sequence[str], *, reads_input: bool, only_watches: bool) -> int:
    """Run a command on the host, and pass its input and output on. Returns the exit status."""
    terminals = [stream for stream in STREAMS if os.isatty(stream)]
    details = {
        "request": "run",
        "arguments": list(arguments),
        "terminals": terminals,
        "size": termios.tcgetwinsize(terminals[0]) if terminals else None,
        "variables": {name: os.environ.get(name) for name in TERMINAL_VARIABLES},
        "patience": 0 if only_watches else PATIENCE,
    }
    outbox: SimpleQueue[tuple[Message, bytes]] = SimpleQueue()  # a signal handler must not wait for a lock
    outbox.put((details, b""))

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one gets out of a dead connection
        outbox.put(({"interrupt": True}, b""))

    signal.signal(signal.SIGINT, interrupt)
    if terminals:
        signal.signal(
            signal.SIGWINCH, lambda *_: outbox.put(({"size": termios.tcgetwinsize(terminals[0])}, b""))
        )
    threading.Thread(target=_send_all, args=(outbox, session.wire), daemon=True).start()
    threading.Thread(target=_read_input, args=(outbox, reads_input), daemon=True).start()
    try:
        while True:
            message, content = session.receive()
            if "status" in message:
                return message["status"]
            output = (sys.stdout if message["stream"] == 1 else sys.stderr).buffer
            output.write(content)
            output.flush()
    except EOFError:
        fate = "The sweep goes on" if only_watches else "If the command had begun, it goes on there"
        raise Unreachable(
            f"{session.host.name}: the connection dropped. {fate}. Repeating it is safe: nothing runs twice."
        ) from None


def _send_all(outbox: SimpleQueue[tuple[Message, bytes]], wire: Wire) -> None:
    with suppress(EOFError):
        while True:
            wire.send(*outbox.get())


def _read_input(outbox: SimpleQueue[tuple[Message, bytes]], is_wanted: bool) -> None:
    """Pass standard input on, but only while the command wants it.

    Otherwise reading would stop a background job, and eat the input of a shell's loop.
    """
    with suppress(OSError):
        while is_wanted and (content := os.read(0, 65536)):
            outbox.put(({"input": True}, content))
    outbox.put(({"input": False}, b""))


def serve(
    wire: Wire,
    arguments: list[str],
    terminals: list[int],
    size: tuple[int, int] | None,
    variables: dict[str, str | None],
    patience: float,
) -> Message:
    """The host's half of `run`. The command has its own session, so a dropped connection does not end it."""
    signal.signal(signal.SIGHUP, lambda *_: None)
    pipes = {stream: os.pipe() for stream in STREAMS if stream not in terminals}
    screen = None
    if size:
        screen, end = pty.openpty()
        tty.setraw(end)  # the laptop's terminal adds the carriage returns
        termios.tcsetwinsize(screen, size)
        pipes |= dict.fromkeys(terminals, (screen, end))
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "tuner", "--here", *arguments],
        stdin=subprocess.PIPE,
        stdout=pipes[1][1],
        stderr=pipes[2][1],
        env={name: value for name, value in (os.environ | variables).items() if value is not None},
        start_new_session=True,
    )
    for end in {end for _, end in pipes.values()}:
        os.close(end)
    threading.Thread(target=_obey, args=(wire, process, screen, patience), daemon=True).start()
    _relay({start: stream for stream, (start, _) in pipes.items()}, process, wire)
    status = process.wait()
    with suppress(EOFError):
        wire.send({"status": status if status >= 0 else 128 - status})
    os._exit(0)  # the other thread holds the wire, so this was the last request


def _obey(wire: Wire, process: subprocess.Popen[bytes], screen: int | None, patience: float) -> None:
    assert process.stdin
    with suppress(EOFError):
        while True:
            message, content = wire.receive()
            with suppress(OSError):  # it has ended
                if "interrupt" in message:
                    os.killpg(process.pid, signal.SIGINT)
                elif "size" in message and screen:
                    termios.tcsetwinsize(screen, message["size"])
                elif message["input"]:
                    process.stdin.write(content)
                    process.stdin.flush()
                else:
                    process.stdin.close()
    with suppress(OSError):
        process.stdin.close()
    time.sleep(patience)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGINT)


def _relay(streams: dict[int, int], process: subprocess.Popen[bytes], wire: Wire) -> None:
    while streams:
        has_ended = process.poll() is not None
        ready = select.select(list(streams), [], [], 0.2)[0]
        if has_ended and not ready:  # what it left running may hold its output open
            return
        for source in ready:
            content = b""
            with suppress(OSError):  # how a terminal says that it is closed
                content = os.read(source, 65536)
            if not content:
                del streams[source]
                continue
            with suppress(EOFError):  # nobody listens, but the command must not be held up
                wire.send({"stream": streams[source]}, content)
