"""`tune try`: tells a command, a job script and an entry apart, rehearses it, and writes what was drafted."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.control.importing import add_entry
from tuner.control.submission.submit import SubmitOptions, set_up
from tuner.programs.kinds import load_sweep
from tuner.rehearsal.checks.check import Check
from tuner.rehearsal.command import Drafting
from tuner.rehearsal.drafting.command_line import start_from
from tuner.rehearsal.drafting.draft import Draft, is_for_section
from tuner.rehearsal.drafting.start import expose_variables
from tuner.rehearsal.entry import rehearse_entry
from tuner.rehearsal.job import Job
from tuner.search.next_entry import entries_as_text
from tuner.space.entries.entry import MASTER
from tuner.space.entries.load import entry_names
from tuner.space.entries.overrides import Override


class Trying:
    """Read `checks` to its end. Then `entry` is what was written, if anything."""

    def __init__(
        self, words: Sequence[str], options: SubmitOptions, minutes: float, say: Callable[[str], None]
    ) -> None:
        """`options.model` is the name for a drafted entry; empty for the script's."""
        self._words, self._seconds, self._say = words, 60 * minutes, say
        self.options = options
        self.entry: dict[str, Any] | None = None
        self._names = entry_names(options.params) if options.params.exists() else []

    def checks(self, metric: str | None, goal: str | None, *, replaces: bool) -> Iterator[Check]:
        first, options = self._words[0], self.options
        if not self._words[1:] and first in self._names:
            if options.model or replaces:
                raise UserError(
                    f"{first} is an entry already; --name and --replace are for a command or a job script"
                )
            given = [
                Override(f"search.{key}", value)
                for key, value in (("metric", metric), ("goal", goal))
                if value
            ]
            self.options = options = replace(options, model=first, overrides=[*options.overrides, *given])
            return self._of_entry()
        if not (self._words[1:] or " " in first or Path(first).is_file() or shutil.which(first)):
            fix = (
                did_you_mean(first, self._names)
                or "; give a command as in `tune try -- python train.py --lr 0.1`"
            )
            raise UserError(f"{first}: is no entry of {options.params}, no file and no program{fix}")
        given_search = dict(options.overrides)
        return self._of_command(
            metric or given_search.get("search.metric"), goal or given_search.get("search.goal"), replaces
        )

    def _of_entry(self) -> Iterator[Check]:
        options = self.options
        setup = set_up(load_sweep(options.params, options.model, None, options.overrides)[0], options)
        with Job(setup, setup.source, self._seconds, self._say) as job:
            yield from rehearse_entry(job)

    def _of_command(self, metric: str | None, goal: str | None, replaces: bool) -> Iterator[Check]:
        start, file = start_from(self._words), self.options.params
        name = self.options.model or start.name
        expose_variables(start)
        if name == MASTER or not name.strip():
            raise UserError(f"--name {name}: that cannot be an entry's name; choose another")
        if name in self._names and not replaces:
            raise UserError(
                f"{file}: has an entry {name} already. `tune try {name}` rehearses it; to draft another, "
                "add --name NAME, or --replace"
            )
        self.options = options = replace(
            self.options, model=name, account=self.options.account or start.account
        )
        if options.data:  # so that trials read the copy on their node
            given = re.compile(rf"(^|=){re.escape(options.data.rstrip('/'))}(?=/|$)")
            start.command[1:] = [given.sub(r"\1{data}", word) for word in start.command[1:]]
        own_metric = ("search.metric", "search.goal")
        sections = [each for each in options.overrides if is_for_section(each) and each.key not in own_metric]
        draft = Draft(name, start, file, sections)
        setup = set_up(draft.sweep(), options)
        keys = [each for each in options.overrides if not is_for_section(each)]
        with Job(setup, Path.cwd(), self._seconds, self._say) as job:
            for check in Drafting(job, draft, keys, metric, goal).checks():
                yield check
                if check.blocks:
                    return
        self.entry = draft.body()
        try:
            if not replaces and file.exists() and name in entry_names(file):
                raise UserError(f"{file}: has got an entry {name} meanwhile")
            add_entry(file, name, self.entry)
        except (OSError, UserError) as error:  # the rehearsal may have waited for hours
            text = entries_as_text({name: self.entry})
            raise UserError(f"{error}\nNothing was written. This is the entry:\n{text}") from None
