"""One method on one task with one seed: how it is measured, and what its result depends on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import tuner.search
from benchmarks.replay.cache import digest
from benchmarks.replay.engine import Replay, Searcher, Setting
from benchmarks.replay.peers import PEERS
from benchmarks.replay.searchers import SPECS, PolicySearcher
from benchmarks.replay.tasks import Task
from benchmarks.replay.variants import ABLATIONS, PRIORS, altered

RULES = 1  # raise it with any change of the replay that moves a peer's result
METHODS = (*SPECS, *PEERS, *PRIORS, *ABLATIONS)


@dataclass(frozen=True)
class Run:
    task: Task
    method: str
    setting: Setting
    seed: int
    relatives: Sequence[Task] = ()

    @property
    def key(self) -> str:
        is_peer = self.method in PEERS
        code = version(PEERS[self.method].library) if is_peer else our_code(self.method.startswith("auto"))
        return digest(RULES, code, self.task.digest, self.method, self.setting, self.seed)

    def measure(self) -> float | None:
        with altered(self.method):
            replay = Replay(self.task, self.searcher(), self.setting)
            return replay.rank_of_winner() if self.setting.budget else replay.cost_of_success()

    def searcher(self) -> Searcher:
        if self.method in PEERS:
            return PEERS[self.method](self.task, self.seed)
        if self.method in PRIORS:
            return PRIORS[self.method](self.task, self.relatives, self.setting, self.seed)
        search = SPECS["auto" if self.method in ABLATIONS else self.method]
        return PolicySearcher(self.task, replace(search, seed=self.seed), self.setting)


@cache
def our_code(with_auto: bool) -> str:
    """A digest of the code that a result of ours depends on."""
    files = [*Path(tuner.search.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("*.py")]
    used = (file for file in files if with_auto or "auto" not in (file.stem, file.parent.name))
    return digest(*sorted(file.read_text() for file in used))
