"""What `tune try` starts from: a command that works, with all that it needs around it."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from tuner.programs.command.program import LAUNCHER

_SCRIPT = re.compile(r".*\.(py|R|r|jl|lua|sh|pl|js)")
_RENDEZVOUS = re.compile(
    r"--(nnodes|node.rank|master.addr|master.port|rdzv.\w+|num.machines|machine.rank|main.process.(ip|port))(=.*)?"
)
_SETTING = re.compile(
    r"(?i)(\w*_)?(lr|learning_rate|epochs|steps|iters|seed|batch_size|wd|weight_decay|dropout|momentum)=[\d.e-]+"
)
_PLACES = {
    "torchrun": "--nnodes=$TUNE_NODES --node_rank=$NODE_RANK "
    "--master_addr=$MASTER_ADDR --master_port=$MASTER_PORT",
    "accelerate": "--num_machines=$TUNE_NODES --machine_rank=$NODE_RANK --main_process_ip=$MASTER_ADDR "
    "--main_process_port=$MASTER_PORT",
}


@dataclass
class Start:
    command: list[str]  # as in an entry: literal braces are doubled, and `setup` fills in variables
    setup: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)
    account: str | None = None
    left_out: list[str] = field(default_factory=list)  # what could not be carried over

    @property
    def name(self) -> str:
        """A name for the entry: the script's, or else the program's."""
        index = script_index(self.command)
        word = self.command[index]
        name = word.rpartition(".")[2] if self.command[index - 1] == "-m" else PurePath(word).stem
        return re.sub(r"[^\w-]+", "_", name)[:40].strip("_") or "mine"


def script_index(command: list[str]) -> int:
    """The place of the training script. Its own arguments follow it."""
    for index, word in enumerate(command):
        is_module = index > 0 and command[index - 1] in ("-m", "--module") and "distributed" not in word
        if _SCRIPT.fullmatch(word) or is_module:
            return index
    return 0


def with_braces_doubled(word: str) -> str:
    """So that it stays text in an entry. `{data}`, `{output}` and `{checkpoints}` keep their meaning."""
    return re.sub(r"(?<!\$)\{(?!(?:data|output|checkpoints)\})([^\W\d][^{}]*)\}", r"{{\1}}", word)


def expose_variables(start: Start) -> None:
    """Put a variable such as `LR=0.1` before the command, where it can be searched."""
    exported = (line.removeprefix("export ") for line in start.setup if line.startswith("export "))
    typed = {word.rpartition("=")[2] for word in start.command}
    words = [*(f"{name}={value}" for name, value in start.env.items()), *exported]
    if found := [each for each in words if _SETTING.fullmatch(each) and each.partition("=")[2] not in typed]:
        start.env = {name: value for name, value in start.env.items() if f"{name}={value}" not in found}
        start.command = ["env", *found, *start.command]


def arrange_launcher(start: Start) -> None:
    """Have `torchrun`, `accelerate` or `deepspeed` meet at the trial's own address and port."""
    words, nodes = start.command, start.resources.get("nodes", 1)
    if not LAUNCHER.match(" ".join(words)):
        return
    end = script_index(words) - (words[script_index(words) - 1] in ("-m", "--module"))
    kind = PurePath(words[0]).name if not words[0].count("python") else "torchrun"
    own, rest = [], iter(words[: max(end, 1)])
    for word in rest:
        if (found := _RENDEZVOUS.fullmatch(word)) and not found[3]:
            next(rest, None)
        elif not found and not (word == "--standalone" and nodes > 1):
            own.append(word)
    ports = {"accelerate": "--main_process_port=$MASTER_PORT", "deepspeed": "--master_port=$MASTER_PORT"}
    added = (_PLACES if nodes > 1 else ports).get(kind, "").split()
    start.command = [*own, *added, *words[max(end, 1) :]]
    start.setup = start.setup or ["true"] * bool(added)  # only a shell fills in variables
