"""Runs the trainer's command line in real processes, forked from one that has imported torch already."""

import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image

from tuner.train.errors import exit_status

ROOT = Path(__file__).parents[2]
PLAIN, NOISY = "tests.support.networks:plain", "tests.support.networks:noisy"
QUICK = {"data": "digits", "device": "cpu", "epoch": 2, "max_steps": 6, "batch_size": 32, "lr_value": 0.05}
COMMANDS = {"train": "tuner.train.command", "eval": "tuner.train.evaluate.command"}
CAPTURED = "a graph was captured"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["torch", "torchvision", "tuner.train.loop.run", "tests.support.trainer"])


@dataclass
class Result:
    codes: list
    stdout: str
    stderr: str


class Running:
    def __init__(self, command, arguments, *, ranks=1, env=None, cwd=ROOT, prepare=None):
        self._logs = tempfile.TemporaryDirectory()
        shared = dict(os.environ) | {"TUNE_CPUS": "1"} | {k: str(v) for k, v in (env or {}).items()}
        if ranks > 1:
            shared |= {
                "WORLD_SIZE": str(ranks),
                "LOCAL_WORLD_SIZE": str(ranks),
                "TUNE_LAUNCH_ID": self._logs.name,
            }
        self.processes = []
        for rank in range(ranks):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank)} if ranks > 1 else {}
            job = (command, list(map(str, arguments)), shared | own, cwd, self._logs.name, prepare)
            self.processes.append(_FORKS.Process(target=_rank, args=job))
            self.processes[-1].start()

    def wait(self, code=0, timeout=400):
        deadline = time.monotonic() + timeout
        for process in self.processes:
            process.join(max(0, deadline - time.monotonic()))
        codes = [process.exitcode for process in self.processes]
        for process in self.processes:
            process.kill()
        result = Result(codes, *(Path(self._logs.name, name).read_text() for name in ("stdout", "stderr")))
        self._logs.cleanup()
        assert code is None or set(codes) == {code}, f"{codes}\n{result.stdout}{result.stderr}"
        assert code is None or "Traceback" not in result.stderr, result.stderr
        return result


def _rank(command, arguments, env, cwd, logs, prepare):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(logs, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    if prepare:
        prepare()
    multiprocessing.set_start_method(None, force=True)  # as in a fresh process, for the stock loader
    if command in COMMANDS:
        sys.exit(exit_status(lambda: import_module(COMMANDS[command]).main(arguments)))
    sys.argv[1:] = arguments
    sys.exit(import_module(command).main())


def run_json(module, *arguments, **options):
    """What a module's `main` prints with --json, without the seconds that importing torch takes."""
    return json.loads(Running(module, [*arguments, "--json"], **options).wait().stdout)


def flags(settings):
    texts = {name: json.dumps(v) if isinstance(v, list) else str(v) for name, v in settings.items()}
    return [f"--{name.replace('_', '-')}={text}" for name, text in texts.items()]


def start(out, *, ranks=1, env=None, cwd=ROOT, prepare=None, **settings):
    arguments = flags(QUICK | settings | {"out": out})
    return Running("train", arguments, ranks=ranks, env=env, cwd=cwd, prepare=prepare)


def train(out, *, code=0, **options):
    return start(out, **options).wait(code)


def evaluate(*arguments, code=0, device="cpu", **options):
    result = Running("eval", [*arguments, "--json", "--device", device], **options).wait(code)
    return json.loads(result.stdout) if code == 0 else result


def contract(folder, **settings):
    """A worker's variables for one trial."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "params.json").write_text(json.dumps(QUICK | settings))
    names = {"PARAMS": "params.json", "METRICS": "metrics.jsonl", "CHECKPOINT_DIR": "checkpoints"}
    names |= {"STOP_FILE": "stop", "OUTPUT_DIR": "output", "PROGRESS": "progress.json"}
    return {f"TUNE_{name}": str(folder / file) for name, file in names.items()}


def train_group(folder, members, *, code=0, env=None, prepare=None):
    (folder / "group.json").write_text(json.dumps(members))
    env = {"TUNE_GROUP": folder / "group.json"} | (env or {})
    return Running("train", [], env=env, prepare=prepare).wait(code)


def load(out, name="last.pt"):
    return torch.load(out / "checkpoints" / name, weights_only=True)


def rows(out, name="metrics.jsonl"):
    return [json.loads(line) for line in (out / name).read_text().splitlines()]


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(load(first)["model"], load(second)["model"], rtol=0, atol=tolerance)


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def write_photos(folder, train=16, val=7, classes=("blue", "green", "red")):
    """Smooth JPEGs of several sizes whose colour gives their class away."""
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        for name in classes:
            (folder / split / name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(0, 150, (6, 6, 3), np.uint8)
            pixels[..., 2 - index % len(classes)] += 100
            image = Image.fromarray(pixels).resize((96 + 4 * index, 80), Image.Resampling.BICUBIC)
            image.save(folder / split / classes[index % len(classes)] / f"{index}.jpg", quality=95)
    return folder


def announce_captures():
    """For `prepare`: print CAPTURED whenever a graph has been captured."""
    from tuner.train.step import speedups

    real_capture = speedups.capture

    def capture(work):
        replay = real_capture(work)
        print(CAPTURED, flush=True)
        return replay

    speedups.capture = capture


def pretend_to_use_graphs():
    """For `prepare`: choose as on one node's GPUs, and replay the step from a tape."""
    from tests.support.tape import Tape
    from tuner.train.distributed import strategy
    from tuner.train.step import replica, speedups, train_step

    on_gpus = SimpleNamespace(device=torch.device("cuda"), nodes=1)
    real_choice = train_step.wants_graph
    replica.wants_graph = train_step.wants_graph = lambda settings, _: real_choice(settings, on_gpus)
    strategy.polls_lag = lambda group: group.world_size > 1
    speedups.capture = Tape.capture
    announce_captures()


def fill_the_disk():
    """For `prepare`: the system refuses to write more of a file than rows and logs need."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))


def die_while_saving():
    """For `prepare`: SIGKILL arrives when half of last.pt is written."""
    real_fsync = os.fsync

    def fsync(descriptor):
        if b"workers" in Path(f"/proc/self/fd/{descriptor}").read_bytes():
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        real_fsync(descriptor)

    os.fsync = fsync


def lose_the_compiler():
    """For `prepare`: as in an image without g++."""
    import torch._inductor.config

    torch._inductor.config.cpp.cxx = ("/no/such/compiler",)


def get_sigterm_while_compiling():
    """For `prepare`: the compiler would go on for ten minutes."""
    torch.compile = lambda *_, **__: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(600))


def shorten_the_loader_benchmark():
    """For `prepare`."""
    from benchmarks import loader

    loader.ROUNDS, loader.BATCH = 1, 4
