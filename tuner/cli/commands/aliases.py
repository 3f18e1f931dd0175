import shlex
from typing import Annotated

from tuner.cli import options
from tuner.cli.options import argument
from tuner.cli.views.text import print_json
from tuner.common.errors import UserError

ALIASES = {
    "squeueMe": (
        "command -v nvidia-smi >/dev/null && nvidia-smi; "
        'squeue -u "${USER:-$(id -un)}" -o "%.18i %120j %20S %10L %.10M %.6D %.2t"'
    ),
    "sshareMe": "sshare -l -U",
    "tq": "tune queue",
    "tw": "tune status --watch",
    "tl": "tune logs",
    "tb": "tune best",
}


def aliases(
    shell: Annotated[str, argument("[SHELL]", "bash or zsh; the text suits both.")] = "bash",
    as_json: options.Json = False,
) -> None:
    """Print shell aliases, squeueMe among them. Use: eval "$(tune aliases)"."""
    if shell not in ("bash", "zsh"):
        raise UserError(f"There are aliases for bash and zsh, not {shell}; --json gives them as data")
    if as_json:
        print_json({"name": name, "command": command} for name, command in ALIASES.items())
        return
    print("# To keep these: tune aliases >> ~/.bashrc (or ~/.zshrc)")
    for name, command in ALIASES.items():
        print(f"alias {name}={shlex.quote(command)}")
