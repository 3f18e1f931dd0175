"""The record of how a program's values map to progress, and what a trial's reading depends on."""

from dataclasses import astuple, dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Counting:
    """How a program counts. It is settled once for a sweep; None stands for what is not known yet."""

    counts_from: int | None = None  # the label of the first epoch that is trained: 0 or 1
    validates_first: bool | None = None  # a run begins with a spare value, taken before training
    key_follows: bool | None = None  # a value belongs to the next label, not to the one before it
    # Only to spread the values of a first epoch that is not over, since it may differ from trial to trial
    per_epoch: int | None = field(default=None, compare=False)

    @property
    def is_known(self) -> bool:
        return None not in (self.counts_from, self.validates_first, self.key_follows)

    def filled(self, other: "Counting") -> "Counting":
        """This counting, with what it does not know taken from `other`."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Counting(*(theirs if ours is None else ours for ours, theirs in pairs))

    def describe(self, key: str) -> str:
        """How the program counts, in words for `tune status`."""
        if not self.is_known:
            return f"how the program counts {key} is not known yet, so no trial is stopped for good"
        parts = [
            f"{key} counts from {self.counts_from}",
            "the first value is taken before training, and not judged" * bool(self.validates_first),
            f"a value belongs to the {key} that follows it" * bool(self.key_follows),
        ]
        return "; ".join(filter(None, parts))


PLAIN = Counting(counts_from=1, validates_first=False, key_follows=False)
USUAL = Counting(
    counts_from=0, validates_first=False, key_follows=False
)  # assumed where a trial leaves it open


@dataclass(frozen=True)
class Axis:
    """How one trial's records are read. It is stored with each attempt's claim."""

    metric: str | None  # None: any record is a point
    key: str = "epoch"
    end: int | float | None = None
    is_end_certain: bool = True  # False where it is a guess from a key's name, such as `num_epochs`
    counting: Counting = Counting()  # what the entry says, and what the sweep's trials have shown
    last_counts: bool = False  # of the values that have the same label and step, only the last is kept
    quits_on_nan: bool = False  # it is known to end at the first loss that is not finite

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Axis":
        """The axis of a claim. One without `counting` is of format 1, which kept an epoch's last value."""
        if "counting" not in stored:
            return cls(**stored, counting=Counting(None, False, False), last_counts=True)
        return replace(cls(**stored), counting=Counting(**stored["counting"]))
