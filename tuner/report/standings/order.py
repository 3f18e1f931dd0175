"""The order of merit, and which differences in it are more than seed noise."""

import heapq
import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tuner.report.standings.standing import Standing, configuration_of
from tuner.search.configurations import Configurations
from tuner.search.objective import LEVEL, Objective, critical_t, tied_with_best
from tuner.store.sweeps.history import view_of


def in_order(standings: Sequence[Standing], objective: Objective) -> list[Standing]:
    """The standings, best first.

    A sweep chose and confirmed among its own, so its order is kept when sweeps are merged.
    """
    sweeps: dict[Hashable, list[Standing]] = {}
    for each in standings:
        sweeps.setdefault((id(each.result.sweep), each.result.dataset), []).append(each)
    orders = [_in_sweep(each, objective) for each in sweeps.values()]
    return list(heapq.merge(*orders, key=lambda each: (objective.sort_key(each.score), not each.is_fresh)))


def _in_sweep(standings: list[Standing], objective: Objective) -> list[Standing]:
    sort_key = objective.sort_key
    contenders = leaders = standings[:]
    if standings[0].is_raced:
        contenders = _as_the_race_sees_them(standings, objective)
        # Below those that go on, a baseline or an early leader is not ahead just for having had more runs.
        sound = [each for each in contenders if not each.broken_seeds]
        leaders = sound[: standings[0].result.sweep.sweep.search.top or 1]
    may_win, leading = set(contenders), set(leaders)
    finalists = _confirmed_ahead_on_average(standings, objective)
    standings.sort(
        key=lambda each: (
            bool(each.merged_over and each.broken_seeds),  # a mean of the runs that survived counts for less
            each not in leading,
            each not in finalists,
            sort_key(each.value - each.easy_by),
            not each.is_fresh,
            each.result.record.id,
        )
    )
    # Those that were repeated share out the places that they hold: a mean on fresh seeds is not compared
    # with the lucky single runs below it.
    places = [n for n, each in enumerate(standings) if each.is_fresh or each.broken_seeds]
    repeated = sorted(
        (standings[n] for n in places),
        key=lambda each: (each.broken_seeds > 0, not each.is_fresh, sort_key(each.score)),
    )
    for place, standing in zip(places, repeated, strict=True):
        standings[place] = standing
    _note_overtaken([each for each in standings if each in may_win or each.is_fresh], objective)
    return standings


def _as_the_race_sees_them(standings: Sequence[Standing], objective: Objective) -> list[Standing]:
    """Set each one's `easy_by`, and return those that have had enough runs to win, the best first."""
    sweep = standings[0].result.sweep.sweep
    runs = [replace(view_of(run.record, 0), curve=run.curve) for each in standings for run in each.runs]
    raced = Configurations(replace(sweep, search=replace(sweep.search, **vars(objective))), runs)
    of_run = {run.id: each for each in raced.all for run in each.runs.values()}
    found = {each: of_run[each.result.record.id] for each in standings}
    for each, configuration in found.items():
        each.easy_by = configuration.value - raced.expected(configuration)
    contenders = set(raced.contenders)
    ahead = [each for each in standings if found[each] in contenders]
    return sorted(ahead, key=lambda each: (-found[each].estimate, each.result.record.id))


def _by_configuration(standings: Sequence[Standing]) -> list[list[Standing]]:
    alike: dict[Hashable, list[Standing]] = {}
    for each in standings:
        alike.setdefault(configuration_of(each.result, ["seed", *each.merged_over]), []).append(each)
    return list(alike.values())


def _confirmed_ahead_on_average(standings: Sequence[Standing], objective: Objective) -> set[Standing]:
    """The confirmed runs of the configurations with the best means over swept seeds.

    They were chosen by those means, so no lucky single run may stand over them.
    """
    if not any(each.is_fresh for each in standings):
        return set()
    finalists: dict[Standing, float] = {}
    best_other = math.inf
    for runs in _by_configuration(standings):
        key = objective.sort_key(statistics.fmean(run.value for run in runs))
        confirmed = {run: key for run in runs if run.is_fresh}
        finalists |= confirmed
        best_other = best_other if confirmed else min(best_other, key)
    return {each for each, key in finalists.items() if key <= best_other}


def _note_overtaken(standings: Sequence[Standing], objective: Objective) -> None:
    """Finds, for each repeated one, the best below it that scores better than its repeats."""
    if not (fresh := [each for each in standings if each.is_fresh]):
        return
    place = {each: number for number, each in enumerate(standings)}
    rivals = []
    for alike in _by_configuration(standings):
        counted = [each for each in alike if each.is_fresh] or alike
        if not any(each.broken_seeds for each in alike):
            rivals.append((objective.sort_key(statistics.fmean(each.score for each in counted)), counted[0]))
    rivals.sort(key=lambda rival: rival[0])
    for standing in fresh:
        better = (rival for key, rival in rivals if key < objective.sort_key(standing.score))
        standing.overtaken_by = next((rival for rival in better if place[rival] > place[standing]), None)


def ties(ranked: Sequence[Standing], objective: Objective) -> dict[Standing, bool | None]:
    """Whether noise could explain each one's distance from the first. Those without seeds are left out."""
    if not (ranked and (winner := ranked[0]).seeds):
        return {}
    alike = [each for each in ranked if each.seeds and each.is_fresh == winner.is_fresh]
    rivals = [each for each in alike if winner.broken_seeds or not each.broken_seeds]
    if winner.is_raced and not winner.is_fresh:
        risk = (1 - LEVEL) / max(1, sum(len(each.seeds) > 1 for each in rivals[1:]))
        return {each: each is winner or _tied_run_by_run(winner, each, risk) for each in rivals}
    return dict(zip(rivals, tied_with_best([each.seeds for each in rivals], objective), strict=True))


def _tied_run_by_run(one: Standing, other: Standing, risk: float) -> bool | None:
    """A paired t-test on the runs that both have had, since folds differ in difficulty."""
    theirs = other.by_run()
    gaps = [value - theirs[run] for run, value in one.by_run().items() if run in theirs]
    if len(gaps) < 2:
        return None
    error = statistics.stdev(gaps) / math.sqrt(len(gaps))
    return abs(statistics.fmean(gaps)) <= critical_t(len(gaps) - 1, risk) * error
