"""Learning curves whose dependence on each key is known. `junk` never does anything."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks.importance.searching import Training, search
from tuner.report.analysis.effects.rungs import Run
from tuner.search.domain import Domain
from tuner.space.sweep import Params, Range, SearchSpec, Sweep

EPOCHS = 27
UNIT, RATE = Range(0.0, 1.0), Range(1e-4, 1.0, log=True)
LOW_RATES, HIGH_RATES = Range(1e-4, 0.046, log=True), Range(0.0022, 1.0, log=True)  # two thirds of RATE


def _decay(final: float, epoch: int, _: Params) -> float:
    return final + 2 * math.exp(-epoch / 6)


def _rise(final: float, epoch: int, _: Params) -> float:
    return final * (1 - 0.7 * math.exp(-epoch / 5))


@dataclass(frozen=True)
class Function:
    name: str
    final: Callable[[Params], float]
    ranges: dict[str, Range]
    choices: dict[str, list[Any]] = field(default_factory=dict)
    cases: list[Params] = field(default_factory=list)
    shape: Callable[[float, int, Params], float] = _decay
    goal: str = "min"
    seed_noise: float = 0.005  # a trial's luck, which lasts
    epoch_noise: float = 0.005
    searched: dict[str, Range | list[Any]] = field(default_factory=dict)  # where only a part was tried

    def sweep(self, trials: int, seed: int) -> Sweep:
        search = SearchSpec("auto", metric="value", goal=self.goal, trials=trials, seed=seed)
        ranges = self.ranges | {"junk": UNIT}
        return Sweep(self.name, ["program"], {"epoch": EPOCHS}, self.choices, ranges, self.cases, search)

    def runs(self, trials: int, seed: int) -> list[Run]:
        sweep = self.sweep(trials, seed)
        ranges = {key: self.searched.get(key, bounds) for key, bounds in sweep.ranges.items()}
        choices = {key: self.searched.get(key, values) for key, values in sweep.choices.items()}
        return search(replace(sweep, ranges=ranges, choices=choices), self.training(seed))  # type: ignore[arg-type]

    def expected(self, points: Sequence[Params]) -> np.ndarray:
        """The score at each point, without a trial's lasting luck."""
        rng, pick, calm = (
            np.random.default_rng(0),
            min if self.goal == "min" else max,
            replace(self, seed_noise=0),
        )
        return np.array([pick(calm.curve(point, rng)) for point in points])

    def training(self, seed: int) -> Training:
        rng = np.random.default_rng(seed)
        return lambda params: (params, self.curve(params, rng))

    def curve(self, params: Params, rng: np.random.Generator) -> list[float]:
        final = self.final(params) + rng.normal(0, self.seed_noise)
        noise = rng.normal(0, self.epoch_noise, EPOCHS).tolist()
        return [self.shape(final, epoch, params) + noise[epoch - 1] for epoch in range(1, EPOCHS + 1)]

    def truth(self) -> dict[str, float]:
        """Each key's Shapley share of the variance of the final value, by brute force on a lattice."""
        sweep = self.sweep(1, 0)
        domain = Domain(sweep)
        names = [*sweep.ranges, *sweep.choices, *(["cases"] if sweep.cases else [])]
        idle = [name for name in names if name.startswith("junk")]
        steps = min(round(150_000 ** (1 / (len(names) - len(idle)))), 40)
        counts = [
            1 if name in idle else axis.count or steps for name, axis in zip(names, domain.axes, strict=True)
        ]
        values = np.empty(counts)
        for index in np.ndindex(*counts):
            params = domain.params_at([(at + 0.5) / count for at, count in zip(index, counts, strict=True)])
            values[index] = self.shape(self.final(params), EPOCHS, params)
        if not sweep.cases:
            return _shares(values, names, self._noise_variance())
        # The cases here are each optimizer in turn, the first with its momenta and the second without any.
        half = len(sweep.cases) // 2
        values = values.reshape(*counts[:-1], 2, half)
        shares = _shares(values, [*names[:-1], "opt", "momentum"], self._noise_variance(), nested=True)
        return shares | {"junk_beta": 0.0}

    def _noise_variance(self) -> float:
        rng, params = np.random.default_rng(0), Domain(self.sweep(1, 0)).complete({})
        pick = min if self.goal == "min" else max
        return float(np.var([pick(self.curve(params, rng)) for _ in range(500)]))


def _shares(values: np.ndarray, names: list[str], noise: float, nested: bool = False) -> dict[str, float]:
    """`nested`: the last key exists only for some values of the one before, and gets their interaction."""
    everything = range(values.ndim)
    parts: dict[tuple[int, ...], float] = {}
    shares = dict.fromkeys(names, 0.0)
    for size in everything:
        for axes in combinations(everything, size + 1):
            explained = float(values.mean(axis=tuple(set(everything) - set(axes))).var())
            parts[axes] = max(
                explained - sum(part for each, part in parts.items() if set(each) < set(axes)), 0
            )
            owners = [n for n in axes if not (nested and n == values.ndim - 2 and n + 1 in axes)]
            for owner in owners:
                shares[names[owner]] += parts[axes] / len(owners) / (values.var() + noise)
    return shares


def _rate(params: Params) -> float:
    return math.log10(params["lr"])


def _bowl(p: Params) -> float:
    return 0.25 * (_rate(p) + 2) ** 2 + {"sgd": 0, "adam": 0.25, "rms": 0.5}[p["opt"]] + 0.05 * p["wd"]


def _accuracy(p: Params) -> float:
    return 10 + 80 * math.exp(-(((_rate(p) + 1.7) / 1.3) ** 2)) * (0.75 + 0.25 * p["width"]) - 4 * p["wd"]


def _cliff(p: Params) -> float:
    return 10 + (75 + 5 * (_rate(p) + 1) + 12 * p["width"]) / (1 + math.exp(8 * (_rate(p) + 0.7)))


def _branch(p: Params) -> float:
    inside = 0.3 * (1 - p["momentum"]) if p["opt"] == "sgd" else 0.9
    return inside + 0.15 * (_rate(p) + 2) ** 2


def _leaf(p: Params) -> float:
    inside = 2 * (1 - p["momentum"]) if p["opt"] == "sgd" else 0.9
    return inside + 0.15 * (_rate(p) + 2) ** 2


def _slow_rate(final: float, epoch: int, p: Params) -> float:
    """Low rates start slowly."""
    return final + 2 * math.exp(-epoch / (3 - 1.2 * _rate(p)))


def _slow_regulariser(final: float, epoch: int, p: Params) -> float:
    """What helps in the end hurts at first."""
    return final + (1.5 + 1.2 * p["wd"]) * math.exp(-epoch / 5)


OPT = {"opt": ["sgd", "adam", "rms"]}
_MOMENTA = [0.0, 0.5, 0.9]
# Adam is listed once for each of three values of a key that does nothing, so that both are equally likely.
CASES: list[Params] = [{"opt": "sgd", "momentum": each} for each in _MOMENTA]
CASES += [{"opt": "adam", "junk_beta": each} for each in (0.9, 0.99, 0.999)]
ABC = dict.fromkeys("abc", UNIT)

FUNCTIONS = [
    Function("additive", _bowl, {"lr": RATE, "wd": UNIT}, OPT),
    Function("additive, noisy", _bowl, {"lr": RATE, "wd": UNIT}, OPT, seed_noise=0.1, epoch_noise=0.05),
    Function(
        "additive, nine keys",
        lambda p: 4 * (p["a"] - 0.3) ** 2 + p["b"] + 0.5 * p["c"] + 0.3 * math.sin(6 * p["d"]),
        dict.fromkeys([*"abcd", "junk2", "junk3", "junk4", "junk5"], UNIT),
    ),
    Function("wavy", lambda p: 0.6 * math.sin(11 * p["a"]) + p["b"] + 0.3 * p["c"], ABC),
    Function("interacting, ridge", lambda p: 2 * (1.5 * p["a"] - p["b"] - 0.1) ** 2 + 0.3 * p["c"], ABC),
    Function("interacting, product", lambda p: 3 * p["a"] ** 2 * (0.3 + p["b"]) * (0.7 + 0.6 * p["c"]), ABC),
    Function("interacting, pure product", lambda p: 4 * p["a"] * p["b"] * p["c"], ABC),
    Function("interacting, saddle", lambda p: 4 * (p["a"] - 0.5) * (p["b"] - 0.4) + 0.3 * p["c"], ABC),
    Function(
        "interacting, peak", _accuracy, {"lr": RATE, "width": UNIT, "wd": UNIT},
        shape=_rise, goal="max", seed_noise=0.5, epoch_noise=0.5,
    ),
    Function(
        "cliff", _cliff, {"lr": RATE, "width": UNIT}, shape=_rise, goal="max", seed_noise=0.5, epoch_noise=0.5
    ),
    Function("conditional, branch", _branch, {"lr": RATE}, cases=CASES),
    Function("conditional, leaf", _leaf, {"lr": RATE}, cases=CASES),
    Function("slow starters, rate", _bowl, {"lr": RATE, "wd": UNIT}, OPT, shape=_slow_rate),
    Function(
        "slow starters, reversal",
        lambda p: 0.3 * (_rate(p) + 2) ** 2 + 0.6 * (1 - p["wd"]),
        {"lr": RATE, "wd": UNIT},
        shape=_slow_regulariser,
    ),
    Function("untried, smooth", _bowl, {"lr": RATE, "wd": UNIT}, OPT, searched={"lr": LOW_RATES}),
    Function(
        "untried, cliff", _cliff, {"lr": RATE, "width": UNIT}, searched={"lr": LOW_RATES},
        shape=_rise, goal="max", seed_noise=0.5, epoch_noise=0.5,
    ),
    Function(
        "untried, peak", _accuracy, {"lr": RATE, "width": UNIT, "wd": UNIT}, searched={"lr": HIGH_RATES},
        shape=_rise, goal="max", seed_noise=0.5, epoch_noise=0.5,
    ),
    Function("untried, choice", _bowl, {"lr": RATE, "wd": UNIT}, OPT, searched={"opt": ["sgd", "adam"]}),
]  # fmt: skip
