"""A training program that keeps the contract, and misbehaves on request.

Its values: `x` decides the score, `pace` is the seconds per epoch, `fault` is how it fails.
With a file named `hold` in $STAGE it waits after epoch `hold_at`; each start is noted in $STAGE/starts.
"""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

params = json.loads(Path(os.environ["TUNE_PARAMS"]).read_text())
stage, rank = Path(os.environ["STAGE"]), int(os.environ.get("RANK", "0"))
checkpoint = Path(os.environ["TUNE_CHECKPOINT_DIR"], "state")
stop_file = Path(os.environ["TUNE_STOP_FILE"])
fault = None if (stage / "mended").exists() else params.get("fault")
done = int(checkpoint.read_text()) if checkpoint.exists() else 0

ERRORS = {
    "gpu_memory": "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    "node": "RuntimeError: CUDA error: uncorrectable ECC error encountered",
}


def append(path, record):
    with Path(path).open("a") as file:
        file.write(json.dumps(record) + "\n")


def should_stop():
    return stop_file.exists() and fault != "deaf"


def fail():
    if fault in ERRORS:
        sys.exit(ERRORS[fault])
    if fault == "exception" or (fault == "last_rank" and rank == int(os.environ.get("WORLD_SIZE", "1")) - 1):
        raise ValueError(f"no good: x={params.get('x')}")
    if fault == "host_memory":
        bytearray(1 << 62)
    if fault == "disk":
        Path("/dev/full").write_text("checkpoint")
    if fault == "data":
        Path("/nowhere/data/train.bin").read_bytes()
    if fault == "port" and not (stage / "port-was-taken").exists():
        (stage / "port-was-taken").touch()
        with socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"]))) as taken:
            socket.create_server(taken.getsockname())
    if fault == "suicide":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault in ("stuck", "last_rank"):
        time.sleep(3600)


start = {"params": params, "from": done, "pid": os.getpid(), "argv": sys.argv[1:], "time": time.time()}
append(stage / "starts", start | {"cwd": str(Path.cwd()), "env": dict(os.environ)})
print(f"rank {rank} starts after epoch {done}")
if fault == "polite":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
fail()

for epoch in range(done + 1, params.get("epochs", params.get("epoch")) + 1):
    time.sleep(params.get("pace", 0))
    score = (
        100 * (1 - abs(params.get("x", 0.5) - 0.5)) * epoch / (epoch + 1) + params.get("seed", 0) % 3 / 100
    )
    if rank == 0:
        row = {"accuracy": score} if fault == "silent" else {"val_top1": score, "val_loss": 100 - score}
        append(
            os.environ["TUNE_METRICS"],
            {"epoch": epoch} | row | ({"val_loss": float("nan")} if fault == "nan" else {}),
        )
        checkpoint.with_name("new").write_text(str(epoch))
        checkpoint.with_name("new").replace(checkpoint)
    if fault == "hang_once" and epoch == 1:
        time.sleep(3600)
    while epoch >= params.get("hold_at", 1) and (stage / "hold").exists() and not should_stop():
        time.sleep(0.05)
    if should_stop():
        break
