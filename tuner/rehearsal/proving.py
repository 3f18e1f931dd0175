"""The runs that show whether an entry works: with other values, with another seed, and killed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tuner.common.state import Cause, Outcome
from tuner.programs.command.received import Spelling, flags_line
from tuner.programs.kinds import program_of
from tuner.rehearsal.checks.check import Check, RunFailed
from tuner.rehearsal.checks.continuing import WITHIN_NOISE, Comparison, compare
from tuner.rehearsal.checks.values import Evidence, evidence_for, other_point, trains_alike
from tuner.rehearsal.job import Job
from tuner.rehearsal.run import Run, without_repeats
from tuner.search.confirm import FIRST_FRESH_SEED
from tuner.space.sweep import Params, Sweep
from tuner.store.sweeps.folder import Rehearsal

ENOUGH_POINTS = 4
SHORT_RUN = 15.0  # seconds; a program that ends within them is left to end
PACE = 0.8  # seconds by which each epoch is delayed until the kill
NOT_IN_TIME = "not shown in the time"


def with_program(sweep: Sweep, **keys: Any) -> Sweep:
    return replace(sweep, program=replace(sweep.program, **keys))


class Proof:
    """Compares runs of the entry with `reference`, an undisturbed run of `point` that gave `curve`."""

    def __init__(self, job: Job, sweep: Sweep, point: Params, reference: Run, curve: list[float]) -> None:
        self.job, self.sweep, self.point, self.reference, self.curve = job, sweep, point, reference, curve
        self.aliases: Mapping[str, list[str]] = {}
        self.seed: Spelling | None = None  # where the entry leaves it to what the parser shows
        self.changed: Run | None = None  # the run with other values
        self._seeded: Run | None = None
        self._first_point = reference.timeline[0][0] if reference.timeline else None  # seconds to it

    def _has_time_for(self, points: int) -> bool:
        """Whether so many more points fit into the time left, at the reference run's pace."""
        if self._first_point is None or not self.curve:
            return False
        each = (self.reference.seconds - self._first_point) / max(1, len(self.curve) - 1)
        return 1.1 * (self._first_point + each * (min(points, len(self.curve)) - 1)) < self.job.seconds_left

    def _run_changed(self, sweep: Sweep, point: Params, keys: Iterable[str], points: int) -> Run:
        """Until it has so many points, and `keys` have been seen to arrive."""
        patience = self.job.seconds_left / 3

        def is_enough(run: Run) -> bool:
            seen = all(evidence_for(key, run, self.reference, self.aliases)[0] for key in keys)
            if not self._has_time_for(max(points, 1)) or not points:
                return seen or run.seconds > patience or len(run.values()) > 2
            return len(run.record.curve) >= (points if seen else max(points, 3))

        return self.job.run(sweep, point, is_enough)

    def values(self) -> dict[str, Evidence]:
        """The evidence that each searched key arrives. Raises RunFailed if other values make it fail."""
        point = other_point(self.sweep, self.point)
        keys = [
            key
            for key in point
            if point[key] != self.point[key] or type(point[key]) is not type(self.point[key])
        ]
        keys = [key for key in keys if key not in self.sweep.formulas]
        if not keys or self.job.seconds_left <= 0:
            return dict.fromkeys(keys, (None, NOT_IN_TIME))
        is_quick = self.reference.is_complete and self.reference.seconds < SHORT_RUN
        self.changed = run = self._run_changed(self.sweep, point, keys, 10**9 if is_quick else 1)
        if run.has_failed and not (run.record.cause == Cause.ENTRY and len(keys) == 1):
            raise RunFailed(run, "With other values the program failed")
        found = {key: evidence_for(key, run, self.reference, self.aliases) for key in keys}
        if run.has_failed:
            return {keys[0]: (False, run.record.detail)}
        if trains_alike(run, self.reference):
            is_harmless = all(ok for ok, _ in found.values()) and not run.is_complete  # it may act later
            return found if is_harmless else dict.fromkeys(keys, (False, "every number stayed the same"))
        for key in [key for key in keys if found[key][0] is None]:
            found[key] = self._by_its_effect(key, point[key], run if len(keys) == 1 else None)
        return found

    def _by_its_effect(self, key: str, value: Any, run: Run | None) -> Evidence:
        """Evidence from a changed result, for a program that repeats exactly but hides its parser."""
        if not self._has_time_for(2 * ENOUGH_POINTS):
            return None, NOT_IN_TIME
        run = run or self._run_changed(self.sweep, self.point | {key: value}, [key], ENOUGH_POINTS)
        if (alike := trains_alike(run, self.reference)) is None:
            return None, NOT_IN_TIME
        if alike:
            return False if run.is_complete else None, "every number stayed the same"
        if trains_alike(self._run_changed(self.sweep, self.point, [], 3), self.reference) is False:
            return None, "it is in the arguments, but the program never trains alike twice"
        return True, "the results changed"

    def values_check(self, found: Mapping[str, Evidence]) -> Check:
        sent = other_point(self.sweep, self.point)
        parts = [
            f"{key}={json.dumps(sent[key])} ({how or 'no sign of it'})" for key, (_, how) in found.items()
        ]
        oks = [ok for ok, _ in found.values()]
        if False in oks:
            lost = [part for part, ok in zip(parts, oks, strict=True) if ok is False]
            return Check("values", False, f"lost or ignored: {', '.join(lost)}", blocks=True)
        later = "; the first trial runs alone until it has shown that" * (None in oks)
        return Check(
            "values", None if None in oks else True, (", ".join(parts) or "nothing is searched") + later
        )

    def _with_other_seed(self, points: int) -> Run | None:
        """A run with another seed; None if the program takes no seed."""
        sweep = self.sweep
        if self.seed is not None:
            sweep = with_program(sweep, flags={"seed": self.seed} | sweep.program.flags)
        if sweep.program.flags.get("seed") == "" or not program_of(sweep).uses_seed:
            return None
        if not self._seeded or len(self._seeded.record.curve) < points:
            self._seeded = self._run_changed(sweep, self.point | {"seed": FIRST_FRESH_SEED}, ["seed"], points)
        return self._seeded

    def seed_check(self) -> Check:
        if self.job.seconds_left <= 0 and not self._seeded:
            return Check("seed", None, NOT_IN_TIME)
        if (run := self._with_other_seed(0)) is None:
            return Check("seed", False, "the program takes none, so repeats run without one")
        ok, how = evidence_for("seed", run, self.reference, self.aliases)
        if run.has_failed:
            said = (run.last_lines(1) or [run.record.detail])[0]
            fix = f"so that repeats run without one, add {flags_line('seed', '')}"
            return Check(
                "seed",
                False,
                f"given one, the program failed ({said}); {fix}",
                bool(self.sweep.search.confirm),
            )
        if ok is None and (alike := trains_alike(run, self.reference)) is not None:
            ok, how = not alike, "every number stayed the same" if alike else "the results changed"
        return Check("seed", ok, f"seed={FIRST_FRESH_SEED} ({how or NOT_IN_TIME})")

    def continuing(self, ways: Iterable[dict[str, Any]]) -> tuple[Check, dict[str, Any] | None]:
        """Whether a killed run continues, and the keys of `program` by which it does, if only roughly.

        The ways are tried in turn.
        """
        first: tuple[Check, dict[str, Any] | None] | None = None
        for way in ways:
            if len(without_repeats(self.curve)) < 2 and self.reference.is_complete:
                return Check("continues", False, "it reports only at its end"), None
            if not self._has_time_for(ENOUGH_POINTS + 1) or len(self.curve) < 2:
                return first or (
                    Check("continues", None, f"{NOT_IN_TIME}; the sweep tries it on one trial"),
                    way,
                )
            run = self._killed(with_program(self.sweep, **way))
            ok, detail, is_usable = self._verdict(run)
            result = Check("continues", ok, detail), way if is_usable else None
            if is_usable or run.record.attempts < 2:
                return result if is_usable else first or result
            first = first or result
        if self.reference.is_complete or len(self.curve) >= ENOUGH_POINTS:
            return first or (Check("continues", False, "it saved no checkpoint"), None)
        return Check("continues", None, f"{NOT_IN_TIME}: it had saved nothing yet"), None

    def _killed(self, sweep: Sweep) -> Run:
        count = len(self.reference.record.curve) or len(self.curve)
        last = len(without_repeats(self.curve))

        def is_enough(run: Run) -> bool:
            before, after = (len(without_repeats(run.values(attempt))) for attempt in (1, 2))
            is_late = before > last + 2 and run.record.attempts == 1 and not self.reference.is_complete
            return run.record.attempts > 2 or is_late or after >= 3

        return self.job.run(sweep, self.point, is_enough, Rehearsal(min(2, count - 1), PACE))

    def _verdict(self, run: Run) -> tuple[bool | None, str, bool]:
        """Whether it continues, what was seen, and whether that is better than starting again."""
        spec, attempts = run.version.sweep.program, run.trial.attempts()
        how = (
            f"killed and restarted from {spec.checkpoint}"
            if spec.checkpoint
            else "asked to stop and restarted"
        )
        how += f" with {' '.join(spec.resume)}" * bool(spec.resume)
        if len(attempts) < 2:
            if run.is_complete and len(run.received.all("saves")) >= len(self.curve) > 2:
                return None, "it was too quick to be killed between two saves; the sweep tries that", True
            if run.is_complete or run.has_failed:
                return False, "it does not save as it goes, and ran to its end", False
            return None, f"{NOT_IN_TIME}; the sweep tries it on one trial", True
        if attempts[1].outcome == Outcome.FAILED:
            return False, f"{how}, it failed: {(attempts[1].detail.splitlines() or [''])[-1]}", False
        found = compare(self.curve, run.values(1), run.values(2))
        if found is None and attempts[1].outcome == Outcome.COMPLETED:
            return False, f"{how}, it trained no further", False
        if found is None:
            return None, f"{how}, but the comparison was {NOT_IN_TIME}", True
        beside = f"{found.got:.6g} where the undisturbed run had {found.expected:.6g}"
        if found.started_over or "counted from the start" in attempts[1].detail:
            return False, f"{how}, it started over", False
        if found.is_exact:
            return True, f"{how}, it gave the same values as the undisturbed run", True
        if found.gap <= WITHIN_NOISE * found.noise or found.gap <= WITHIN_NOISE * self._seed_noise(found):
            return True, f"{how}, it gave {beside}, which is within the noise between runs", True
        return (
            False,
            f"{how}, it gave {beside}; its save may lack the optimizer, schedule or random state",
            True,
        )

    def _seed_noise(self, found: Comparison) -> float:
        """How far another seed moves the same point. A program that never repeats itself needs none."""
        run, points = None, found.index + 1
        if self._has_time_for(points):
            run = self._with_other_seed(points)
            run = run or (self._run_changed(self.sweep, self.point, [], points) if found.noise else None)
        values = without_repeats(run.values()) if run else []
        near = zip(
            values[max(1, found.index - 1) : found.index + 1],
            without_repeats(self.curve)[max(1, found.index - 1) :],
            strict=False,
        )
        return max((abs(one - other) for one, other in near), default=0.0)
