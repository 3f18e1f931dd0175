"""What a kind of program says about the keys of its entries."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


class Key(Protocol):
    """A key with a declared type."""

    @property
    def kind(self) -> type: ...  # of the items, for a list

    @property
    def is_list(self) -> bool: ...

    @property
    def choices(self) -> tuple[str, ...]: ...

    @property
    def allowed(self) -> str: ...  # in words

    def parse(self, value: Any) -> Any: ...  # raises UserError


@dataclass(frozen=True)
class Keys:
    declared: Mapping[str, Key] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # every trial has these
    ignored: Collection[str] = ()  # accepted, and left out
    # Gives the fix for a key that is not declared. None: any key is a hyperparameter.
    explain_unknown: Callable[[str], str] | None = None

    @property
    def is_open(self) -> bool:
        return self.explain_unknown is None
