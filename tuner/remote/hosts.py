"""What a project remembers of the hosts that it works on."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from tuner.common.errors import UserError
from tuner.common.files import read_json, write_json, write_text

FILE = Path(".tune/remote.json")


@dataclass(frozen=True)
class Host:
    name: str  # as ssh knows it
    folder: str | None = None  # the project's, there; None leaves the choice to us
    setup: str | None = None  # a shell line that runs there first

    def __post_init__(self) -> None:
        if not self.name or self.name[0] == "-" or " " in self.name or not self.name.isprintable():
            raise UserError(f"{self.name!r} is not a host; give what you would give to ssh, as in me@narval")


@dataclass
class Remembered:
    default: str | None = None  # where commands go without --on
    hosts: dict[str, Host] = field(default_factory=dict)

    @classmethod
    def read(cls) -> "Remembered":
        try:
            return msgspec.convert(read_json(FILE) or {}, cls)
        except (ValueError, msgspec.ValidationError):
            raise UserError(f"{FILE}: is damaged; delete it, and repeat `tune remote HOST`") from None

    def save(self) -> None:
        FILE.parent.mkdir(exist_ok=True)
        write_text(FILE.with_name(".gitignore"), "*\n")
        write_json(FILE, asdict(self))

    def host(self, name: str | None) -> Host:
        """The named host. With no name, the project's default, or else the only one that it has used."""
        if name is None:
            name = self.default or (next(iter(self.hosts)) if len(self.hosts) == 1 else None)
        if name is None:
            raise UserError("Which host? Add --on HOST, or remember one with `tune remote HOST`")
        return self.hosts.get(name) or Host(name)
