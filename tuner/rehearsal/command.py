"""From a command that works to an entry that is seen to work."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.common.state import Outcome
from tuner.control.doctor.files import first_point
from tuner.metrics.discovery.choice import listing, shown_source
from tuner.metrics.discovery.series import Series
from tuner.programs.command.received import Option, is_same, seed_among
from tuner.programs.kinds import program_of
from tuner.rehearsal.checks.check import Check, RunFailed
from tuner.rehearsal.checks.continuing import resume_options, saved_globs, ways_to_continue
from tuner.rehearsal.checks.cost import cost_check, full_seconds
from tuner.rehearsal.checks.files import configs_read, files_check, mend_files, prepare_files
from tuner.rehearsal.drafting.draft import TRIALS, Draft
from tuner.rehearsal.drafting.metric import by_name, draft_metric, meant, points_of, undecided
from tuner.rehearsal.drafting.ranges import drafted_ranges
from tuner.rehearsal.drafting.settings import Setting, find_setting, settings_of
from tuner.rehearsal.drafting.source import numbers_foreseen
from tuner.rehearsal.drafting.start import script_index
from tuner.rehearsal.entry import has_had_its_time, metric_check, run_undisturbed
from tuner.rehearsal.job import Job
from tuner.rehearsal.proving import ENOUGH_POINTS, NOT_IN_TIME, SHORT_RUN, Proof
from tuner.rehearsal.run import Run
from tuner.space import grid
from tuner.space.entries.overrides import Override
from tuner.space.formulas import worked_out
from tuner.space.sweep import Params
from tuner.workspace.globs import Globs
from tuner.workspace.manifest import some_of

MOST_FIRST_RUNS = 4
_STYLES = {"hydra": "hydra", "lightning": "lightning", None: "none"}


class Drafting:
    """Fills in `draft` while `checks` is read."""

    def __init__(
        self, job: Job, draft: Draft, keys: Sequence[Override], metric: str | None, goal: str | None
    ) -> None:
        """`keys`: the hyperparameters that the user has set."""
        self._job, self._draft, self._keys, self._wanted, self._goal = job, draft, keys, metric, goal
        self._project = job.project
        self._drafted: list[str] = []  # the keys whose ranges are tune's own idea

    def checks(self) -> Iterator[Check]:
        job, draft = self._job, self._draft
        first = self._run_as_typed()
        series, is_seen = self._choose_metric(first)
        settings = settings_of(draft.start.command, first.received, self._configs(first))
        self._draft_keys(first, settings)
        draft_metric(draft, series, self._goal, settings)
        ways = list(ways_to_continue(first, settings))
        sweep, (point, is_as_typed) = draft.sweep(), self._own_point()
        reference, curve = first, series.values if is_seen else []
        if is_seen and (not is_as_typed or self._had_old_results(first)):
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
            run = self._job.run(draft.sweep(), {}, self._has_shown_enough)
            has_numbers = any(len(each.values) > 1 or each.split for each in run.numbers if each.is_result)
            if not mend_files(draft, run, self._project, has_numbers=has_numbers):
                break
        if run.has_failed or run.record.outcome == Outcome.DIVERGED:
            raise RunFailed(run, "The command failed")
        return run

    def _has_shown_enough(self, run: Run) -> bool:
        found = meant(run.numbers, self._wanted)
        points = max(map(points_of, found), default=0)
        if found and found[0].split == "test" and points < 2:
            return has_had_its_time(self._job, run, 0)
        if len(found) == 1 and not (found[0].split or self._wanted):
            points = 0 if run.seconds < 4 * SHORT_RUN else points  # a validation number may yet come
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

    def _choose_metric(self, run: Run) -> tuple[Series, bool]:
        """The number to rank by, and whether it was seen or only foreseen."""
        numbers, found = run.numbers, meant(run.numbers, self._wanted)
        is_seen = bool(found)
        if run.was_stopped and not any(each.split in ("val", "test") or self._wanted for each in found):
            command = self._draft.start.command
            foreseen = numbers_foreseen(self._project / command[script_index(command)])
            if later := [each for each in meant(foreseen, self._wanted) if each.split or not found]:
                found, is_seen = later, False
            found = found or [by_name(self._wanted or "val_loss")]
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
        raise undecided(numbers, found, self._wanted)

    def _configs(self, run: Run) -> list[Any]:
        """Hydra and LightningCLI take any key of theirs as an argument."""
        if run.received.library in ("hydra", "lightning"):
            return []
        return configs_read(run, self._draft.start.command)

    def _draft_keys(self, run: Run, settings: list[Setting]) -> None:
        draft, received = self._draft, run.received
        for key, written in self._keys:
            setting = find_setting(settings, key)
            if setting is None and received.library and not received.all("unknown"):
                names = [each.key for each in settings]
                fix = did_you_mean(key, names) or f"; it has {some_of(names, 20)}"
                raise UserError(f"--set {key}: the program has no such option{fix}")
            setting = setting or Setting(key, None, f"--{key}={{}}")
            is_one_list = (
                isinstance(setting.value, list)
                and isinstance(written, list)
                and not any(isinstance(each, list) for each in written)
            )
            draft.keys[setting.key if setting.config else key] = (
                setting,
                [written] if is_one_list else written,
            )
        if not any(
            isinstance(written, dict) or (isinstance(written, list) and written[1:])
            for _, written in draft.keys.values()
        ):
            fixed = {setting.key for setting, _ in draft.keys.values()}
            ranges = drafted_ranges([each for each in settings if each.key not in fixed])
            if not ranges:
                numbers = [each.key for each in settings if type(each.value) in (int, float)]
                raise UserError(
                    "No learning rate or the like was found among the program's settings; say what to "
                    f"search, as in --set {(numbers or ['lr'])[0]}=0.1,0.2"
                    + f". It has {some_of(numbers, 20)}"
                    * bool(numbers)
                )
            draft.keys |= {setting.key: (setting, span) for setting, span in ranges}
            self._drafted = [setting.key for setting, _ in ranges]
            draft.search["baseline"] = {setting.key: setting.value for setting, _ in ranges}
        if any(isinstance(written, dict) for _, written in draft.keys.values()) and not any(
            key == "search.gpu_hours" for key, _ in draft.overrides
        ):
            draft.search["trials"] = TRIALS
        has_config = any(setting.config for setting, _ in draft.keys.values())
        is_by_hand = not received.library and any(
            each.prefix and each.prefix.startswith("--") for each in settings
        )
        draft.program["args"] = (
            "none" if has_config else "flags" if is_by_hand else _STYLES.get(received.library, "flags")
        )
        self._draft_seed(settings, has_config)

    def _draft_seed(self, settings: list[Setting], has_config: bool) -> None:
        draft = self._draft
        passable = [
            each
            for each in settings
            if (has_config or not each.config) and (each.spelling or each.words or each.config)
        ]
        found = seed_among(Option(each.key, [], each.value, each.spelling) for each in passable)
        seed = next((each for each in passable if found and each.key == found.name), None)
        if "seed" in draft.keys or (seed and seed.config):
            return
        if seed and seed.words and type(seed.value) is int:
            draft.keys["seed"] = seed, seed.value
        else:
            draft.seed = (
                seed.spelling.get("true", "").replace("True", "{}")
                if seed and isinstance(seed.spelling, dict)
                else seed.spelling
                if seed
                else ""
            )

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
        if not is_seen:
            later = "the first trial runs alone until it has shown that the entry reads it"
            return Check("metric", None, f"{search['metric']} ({how}) was {NOT_IN_TIME}; {later}")
        if changed and changed.is_complete and not (check := metric_check(changed)).ok:
            return check
        others = [
            f"also {line}" for line in listing(first.numbers, 7) if not line.startswith(f"{series.name} ")
        ]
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
