"""From a command that works to an entry that is seen to work."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import Outcome
from tuner.control.doctor.files import first_point
from tuner.metrics.discovery.choice import candidates, listing, shown_source, unique_name
from tuner.metrics.discovery.series import Series, counter_kind, counts_up
from tuner.programs.command.received import is_same
from tuner.programs.kinds import program_of
from tuner.programs.own import FILE_SOURCES
from tuner.rehearsal.checks.check import Check, RunFailed
from tuner.rehearsal.checks.continuing import resume_options, saved_globs, ways_to_continue
from tuner.rehearsal.checks.cost import cost_check, full_seconds
from tuner.rehearsal.checks.files import (
    configs_read,
    files_check,
    mend_files,
    omit_unread_saves,
    prepare_files,
    remove_own_outputs,
)
from tuner.rehearsal.drafting.draft import Draft
from tuner.rehearsal.drafting.keys import draft_keys, is_parsed_by_hand
from tuner.rehearsal.drafting.metric import by_name, draft_metric, meant, points_of, undecided
from tuner.rehearsal.drafting.outputs import outputs_outside, redirect, shared_write
from tuner.rehearsal.drafting.settings import Setting, settings_of
from tuner.rehearsal.drafting.source import numbers_foreseen, saves_foreseen
from tuner.rehearsal.drafting.start import script_index
from tuner.rehearsal.entry import has_had_its_time, metric_check, run_undisturbed
from tuner.rehearsal.job import Job
from tuner.rehearsal.proving import ENOUGH_POINTS, NOT_IN_TIME, SHORT_RUN, Proof
from tuner.rehearsal.run import Run, without_repeats
from tuner.space import grid
from tuner.space.entries.overrides import Override
from tuner.space.formulas import worked_out
from tuner.space.sweep import Params
from tuner.workspace.globs import Globs

MOST_FIRST_RUNS = 4


class Drafting:
    """Fills in `draft` while `checks` is read."""

    def __init__(
        self, job: Job, draft: Draft, keys: Sequence[Override], metric: str | None, goal: str | None
    ) -> None:
        """`keys`: the hyperparameters that the user has set."""
        self._job, self._draft, self._keys, self._wanted, self._goal = job, draft, keys, metric, goal
        self._project = job.project
        self._script = job.project / draft.start.command[script_index(draft.start.command)]
        self._drafted: list[str] = []  # the keys whose ranges are tune's own idea

    def checks(self) -> Iterator[Check]:
        job, draft = self._job, self._draft
        first = self._run_as_typed()
        series, is_seen = self._choose_metric(first)
        settings = self._settings(first)
        self._drafted = draft_keys(draft, self._keys, settings, first.received)
        if series.kind in FILE_SOURCES:
            series = replace(series, place=draft.for_any_value(series.place))
        series = replace(series, log=draft.for_any_value(series.log))
        draft_metric(draft, series, self._goal, settings, first.numbers)
        ways = list(ways_to_continue(first, settings, () if is_seen else saves_foreseen(self._script)))
        ways = [way and way | {"checkpoint": draft.for_any_value(way["checkpoint"])} for way in ways]
        sweep, (point, is_as_typed) = draft.sweep(), self._own_point()
        reference, curve = first, series.values if is_seen else []
        labels = max((len(set(each.values)) for each in series.counters.values()), default=0)
        may_mix_ranks = first.version.gpus > 1 and len(without_repeats(curve)) > labels
        if is_seen and (not is_as_typed or may_mix_ranks or self._had_old_results(first)):
            reference = run_undisturbed(job, sweep, point)
            curve = reference.values()
        proof = Proof(job, sweep, point, reference, curve)
        proof.aliases = {key: setting.names for key, (setting, _) in draft.keys.items()}
        values = self._prove_values(proof)

        yield Check("command", True, (proof.changed or reference).arguments)
        if draft.start.left_out:
            yield Check("left out", True, "\n".join(draft.start.left_out))
        yield self._metric_check(first, series, is_seen, proof.changed)
        yield values
        if values.blocks:
            return
        continues, way = proof.continuing(ways)
        draft.program |= way or {}
        if continues.ok is False:
            draft.program["pauses"] = False
            continues = replace(
                continues, detail=f"{continues.detail}. So poor trials are stopped, never paused"
            )
        yield self._seed_check(proof)
        yield continues
        yield files_check(reference)
        outputs = Globs(program_of(draft.sweep()).output_patterns({}))  # trials start without these anyway
        draft.program["omit"] = [name for name in draft.program.get("omit", []) if not outputs.match(name)]
        unproven = ["metric"] * (not is_seen) + ["values"] * (values.ok is None)
        draft.program["unproven"] = unproven
        self._note_counting(proof.changed)
        seconds = full_seconds(reference, program_of(sweep).length(point))
        yield cost_check(job.setup, draft.sweep(), reference, seconds, continues=way is not None)

    def _run_as_typed(self) -> Run:
        """Again where the run shows that it needs other files, or another place to write."""
        draft = self._draft
        prepare_files(draft, self._project)
        for _ in range(MOST_FIRST_RUNS):
            self._points_at_save: int | None = None
            sweep = draft.sweep()
            run = self._job.run(sweep, first_point(sweep), self._has_shown_enough)
            if strays := self._stray_outputs(run):
                remove_own_outputs(run)
                draft.program["args"] = "hydra" if run.received.library == "hydra" else "none"
                for setting in strays:
                    redirect(draft, setting)
                continue
            has_numbers = any(len(each.values) > 1 or each.split for each in run.numbers if each.is_result)
            if not mend_files(draft, run, self._project, has_numbers=has_numbers):
                break
        if run.has_failed or run.record.outcome == Outcome.DIVERGED:
            left_out = "".join(f"\n  {line}" for line in draft.start.left_out)
            raise UserError(
                f"{RunFailed(run, 'The command failed')}" + f"\nLeft out:{left_out}" * bool(left_out)
            )
        # What a whole run writes has been seen. Another may yet save over the user's results.
        for setting in outputs_outside(self._settings(run), run) if run.was_stopped else ():
            if setting.key not in draft.keys and Path(setting.value).expanduser().exists():
                raise UserError(shared_write(setting.value))
        if run.was_stopped:
            omit_unread_saves(draft, run, self._project)
        return run

    def _settings(self, run: Run) -> list[Setting]:
        """Hydra and LightningCLI take any key of their files as an argument."""
        command, received = self._draft.start.command, run.received
        configs = [] if received.library in ("hydra", "lightning") else configs_read(run, command)
        return settings_of(command, received, configs)

    def _stray_outputs(self, run: Run) -> list[Setting]:
        """The places for results that lie outside the trial, and that the entry can change."""
        settings = self._settings(run)
        outside = (each for each in outputs_outside(settings, run) if each.key not in self._draft.keys)
        return [
            each
            for each in outside
            if each.aliases or each.config or is_parsed_by_hand(settings, run.received)
        ]

    def _has_shown_enough(self, run: Run) -> bool:
        if self._stray_outputs(run):
            return True
        found = meant(run.numbers, self._wanted, is_over=False)
        points = max(map(points_of, found), default=0)
        if not (found or self._foreseen) and run.seconds > 4 * SHORT_RUN and self._must_ask(run.numbers):
            epochs = (each.counters.get("epoch") for each in run.numbers)
            if not any(each and each.values[-1] - each.values[0] < 2 for each in epochs):
                return True  # no epoch is about to end in a validation
        if found and found[0].split == "test" and points < 2:
            return has_had_its_time(self._job, run, 0)
        if len(found) == 1:
            counters = found[0].counters
            counter = counters.get("epoch") or counters.get("step")
            run.note_progress(
                counter.values[-1] + (counter.values[0] == 0 and "epoch" in counters) if counter else points
            )
        if self._points_at_save is None and points and saved_globs(run):
            self._points_at_save = points
        if self._points_at_save is None:
            is_through = not resume_options(settings_of(self._draft.start.command, run.received))
        else:
            is_through = points >= self._points_at_save + ENOUGH_POINTS - 1
        is_enough = points > ENOUGH_POINTS and is_through and run.seconds > SHORT_RUN
        return is_enough or (len(found) > 1 and points > 1) or has_had_its_time(self._job, run, points)

    @cached_property
    def _foreseen(self) -> list[Series]:
        """The validation numbers that the script's source prints, and that may be meant."""
        found = meant(numbers_foreseen(self._script), self._wanted)
        return [each for each in found if each.split in ("val", "test") and each.place]

    def _must_ask(self, numbers: Sequence[Series]) -> bool:
        """Whether the metric is likelier to be among these than still to come, though none fits."""
        results = [each for each in numbers if each.is_result and each.values[1:]]
        return any(not self._wanted or each.split in ("val", "test") for each in results)

    def _choose_metric(self, run: Run) -> tuple[Series, bool]:
        """The number to rank by, and whether it was seen or only foreseen."""
        numbers = run.numbers
        found = meant(numbers, self._wanted, is_over=not run.was_stopped)
        is_seen = bool(found)
        if run.was_stopped and not found:
            found = self._foreseen
            if not (found or self._must_ask(numbers)):
                found = [by_name(self._wanted or "val_loss", run.printed, numbers)]
        if len(found) == 1:
            return found[0], is_seen
        if not any(each.is_result for each in [*numbers, *found]):
            fix = "have it print its result, as in `val_loss 0.41`, or log it to CSV, JSON lines, "
            fix += "TensorBoard or wandb"
            lines = "".join(f"\n  {line}" for line in run.last_lines())
            raise UserError(
                f"The command ended without a number to rank by; {fix}."
                + f"\nIts last lines:{lines}" * bool(lines)
            )
        if not is_seen and found:
            names = " or ".join(f"--metric {each.name}" for each in found)
            raise UserError(f"The script is going to print several validation numbers; choose with {names}")
        raise undecided(numbers, found, self._wanted, is_over=not run.was_stopped)

    def _own_point(self) -> tuple[Params, bool]:
        """The command's own values as a point of the entry, and whether all of them are known and kept."""
        sweep = self._draft.sweep()
        own = {key: setting.value for key, (setting, _) in self._draft.keys.items()}
        searched = {key: own[key] for key in grid.varying(sweep) if own.get(key) is not None}
        point = worked_out(sweep.formulas, first_point(sweep) | searched)
        return point, all(key in own and is_same(value, own[key]) for key, value in point.items())

    def _had_old_results(self, run: Run) -> bool:
        """Whether the run's copy of the project held logs that the entry would read as its own."""
        patterns = program_of(self._draft.sweep()).output_patterns({})
        outputs = Globs(patterns)
        return any(map(outputs.match, run.manifest.copied))

    def _prove_values(self, proof: Proof) -> Check:
        """A key of tune's own choice that does not arrive is dropped, as long as another does."""
        draft, found = self._draft, proof.values()
        lost = [key for key, (ok, _) in found.items() if ok is False]
        check = proof.values_check(found)
        if lost and set(lost) < set(self._drafted):
            check = proof.values_check({key: found[key] for key in found if key not in lost})
            for key in lost:
                del draft.keys[key], draft.search["baseline"][key], proof.point[key]
            proof.sweep = draft.sweep()
            return replace(check, detail=f"{check.detail}; not searched, being ignored: {', '.join(lost)}")
        if lost:
            entry = json.dumps({draft.name: draft.body()})[1:-1]
            fix = "Have the program use it, or start from this entry and spell it in program.flags"
            return replace(check, detail=f"{check.detail}. {fix}:\n{entry}")
        return check

    def _metric_check(self, first: Run, series: Series, is_seen: bool, changed: Run | None) -> Check:
        search = self._draft.search
        how = f"{'lower' if search['goal'] == 'min' else 'higher'} is better"
        how += ", and the curve is noisy, so the mean of its last third counts" * ("judge" in search)
        how += ". It may be of the training data" * (series.split is None and is_seen and not self._wanted)
        how += ". Trials will send nothing to W&B" * (series.kind == "wandb")
        epochs = [each.values for each in first.numbers if counter_kind(each.name) == "epoch"]
        if (
            epochs
            and "epoch" not in series.counters
            and series.values[1:]
            and not any(map(counts_up, epochs))
        ):
            how += ". Its epochs begin anew, as for folds, yet all are one curve; to rank by their mean, "
            how += "have it print that, and name it with --metric"
        if not is_seen:
            later = "the first trial runs alone until it has shown that the entry reads it"
            later += ". If that is not its name, add --metric" * (not series.source and not self._wanted)
            so_far = "".join(f"\nso far {line}" for line in listing(first.numbers, 5))
            return Check("metric", None, f"{search['metric']} ({how}) was {NOT_IN_TIME}; {later}{so_far}")
        kinds = {each.kind for each in candidates(changed.numbers, search["metric"])} if changed else set()
        if (
            changed
            and (changed.is_complete or series.kind in kinds)
            and (check := metric_check(changed)).blocks
        ):
            return check
        own = f"{unique_name(series, first.numbers)} "
        others = [f"also {line}" for line in listing(first.numbers, 5) if not line.startswith(own)]
        return Check(
            "metric",
            True,
            "\n".join(
                [f"{search['metric']} = {series.values[-1]:.6g} in {shown_source(series)}; {how}", *others]
            ),
        )

    def _seed_check(self, proof: Proof) -> Check:
        draft, check = self._draft, proof.seed_check()
        if check.ok is False and "seed" not in draft.keys and draft.seed:
            draft.seed = ""
            return Check("seed", False, "the program does not take one, so repeats run without")
        return check

    def _note_counting(self, run: Run | None) -> None:
        """What a whole run has shown saves the sweep a whole training without stopping."""
        counting = run.record.counting if run and run.is_complete else None
        if counting and counting.is_known and "end" in self._draft.program["progress"]:
            self._draft.program["progress"] |= {"counts_from": 0} if counting.counts_from == 0 else {}
