"""A number that a program reports again and again, and what its name tells about it."""

import re
from dataclasses import dataclass, field
from typing import Any

from tuner.metrics.goal import goal_by_name

_SPLITS = {
    "train": "train|training|trn|tr",
    "val": "val|va|vali|valid|validation|validate|validating|dev|heldout|holdout"
    "|eval|evaluation|evaluate|evaluating",
    "test": "test|testing|tst|te",
}
_FILLERS = {"average", "avg", "mean", "set"}
# Words of a number that says how the training goes on, and not how good it is.
_BOOKKEEPING = re.compile(
    r"epochs?|(time)?steps?|updates|sps|fps|eta|iters?|iterations?|batch(es)?|samples?|examples?|images|size|tokens|(run)?time|seconds?"
    r"|secs?|lr|rate|interval|every|freq|num|n|len|length|seed|workers|split|fraction|best|std|mem|memory"
    r"|ratio|frac|portion|improved?|decreased|increased"
)
EPOCH = re.compile(r"(.*_)?(epoch|ep)")
STEP = re.compile(r"(.*_)?((time)?steps?|iter|it|iteration|updates?|episode|round|generation)")


@dataclass
class Series:
    name: str  # in lower case, with its split, as `test_accuracy`
    label: str  # as the program wrote it
    kind: str  # its key in `program.metrics`; empty for what the program appends to $TUNE_METRICS
    place: str  # the glob of its file, or its pattern, in which the group is named NAME
    source: str  # for people: its last line, or its file
    values: list[float] = field(default_factory=list)
    counters: dict[str, "Series"] = field(default_factory=dict)  # "epoch" and "step", where it has them
    is_running: bool = False  # an average so far, of which only an epoch's last counts
    is_in_bar: bool = False
    is_of_batch: bool = False  # of one batch of a validation, which says little about the whole
    log: str = ""  # the glob of the text file that its pattern reads, if it is not printed

    @property
    def split(self) -> str | None:
        return next(filter(None, map(split_of, self.name.split("_"))), None)

    @property
    def goal(self) -> str | None:
        words = (word for word in self.name.split("_") if not (word in _FILLERS or split_of(word)))
        return goal_by_name("_".join(words))

    @property
    def is_result(self) -> bool:
        """False for a counter, a time, a setting and the like."""
        words = self.name.replace("error_rate", "error").replace("success_rate", "success").split("_")
        words = [word for word in words if word not in ("epoch", "step") or word == words[-1]]
        is_whole = all(value % 1 == 0 for value in self.values)
        is_count = is_whole and not self.goal and (len(set(self.values)) == 1 or all(map(split_of, words)))
        return not (is_count or any(map(_BOOKKEEPING.fullmatch, words)))

    def setting(self, metric: str, counter: str | None) -> dict[str, Any]:
        """The `program.metrics` that reads it. A pattern names it `metric`, and reads `counter` too."""
        if self.kind != "regex":
            return {self.kind: self.place if self.kind != "wandb" else True} if self.kind else {}
        patterns = [self.place.replace("?P<NAME>", f"?P<{metric}>")]
        if counter in self.counters:
            place = self.counters[counter].place.replace("?P<NAME>", f"?P<{counter}>")
            patterns = [place, *patterns]
        return {"regex": patterns if patterns[1:] else patterns[0]} | ({"log": self.log} if self.log else {})


def words_of(label: str) -> list[str]:
    """`Acc@1` gives acc1, and `valLoss` val and loss."""
    joined = re.sub(r"(?<=[A-Za-z])[@-](?=\d)", "", re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", label))
    return re.findall(r"[^\W_]+", joined.lower())


def name_of(label: str) -> str:
    return "_".join(words_of(label))


def split_of(word: str) -> str | None:
    return next((split for split, names in _SPLITS.items() if word.lower() in names.split("|")), None)


def counter_kind(name: str) -> str | None:
    """`epoch` or `step` for a name that counts those."""
    if re.search(r"(^|_)(per|max|num|n|best|warmup|start|loss|acc|accuracy|log|eval|save|time)_", name):
        return None
    return "epoch" if EPOCH.fullmatch(name) else "step" if STEP.fullmatch(name) else None


def counts_up(values: list[float]) -> bool:
    return values == sorted(values) and (len(set(values)) > 1 or values[0] <= 1 or len(values) == 1)
