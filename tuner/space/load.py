"""From parameters.json and the command line to a checked sweep."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.errors import UserError, did_you_mean
from tuner.space import checks
from tuner.space.command import read_command
from tuner.space.dimensions import Dimensions, read_dimensions
from tuner.space.document import Place, printable, read_with_place
from tuner.space.entry import MASTER, Entry, Given, find_name, gather, model_in
from tuner.space.overrides import apply_overrides
from tuner.space.searching import read_search
from tuner.space.sections import read_binds, read_env, read_section
from tuner.space.sweep import Resources, Sweep
from tuner.space.values import Reader
from tuner.train.models.catalogue import LISTED


def entry_names(path: Path) -> list[str]:
    return [name for name in _read(path)[0] if name != MASTER]


def load_sweep(
    path: Path, model: str, sub_conf: str | None = None, overrides: Sequence[str] = ()
) -> tuple[Sweep, list[str]]:
    """The sweep, and remarks for the user. `model` alone may be an entry's whole name."""
    document, file = _read(path)
    entry = gather(document, file, find_name(document, file, model, sub_conf))
    notes = _name_warnings(document, file, entry.name)
    apply_overrides(entry, overrides, notes)
    if not entry.is_own_program and not _gives_model(entry):
        was_named_apart = sub_conf and model_in(model) == model
        named = model if was_named_apart else _model_from_name(entry, notes)
        entry.values["model"] = Given(named, entry.place, layer=0)

    reader = Reader(entry.is_own_program, notes)
    dimensions = read_dimensions(entry, reader)
    search = read_search(entry, dimensions, reader)
    sweep = Sweep(
        name=entry.name,
        command=_command(entry, dimensions),
        fixed={key: values[0] for key, values in dimensions.lists.items() if len(values) == 1},
        choices={key: values for key, values in dimensions.lists.items() if len(values) > 1},
        ranges=dimensions.ranges,
        cases=dimensions.cases,
        search=search,
        resources=Resources(**{key: given.value for key, given in read_section(entry, "resources").items()}),
        env=read_env(entry.sections["env"]),
        binds=read_binds(entry.binds),
    )

    checks.check_size(sweep, entry)
    if entry.is_own_program:
        notes += checks.program_warnings(sweep, entry)
    else:
        checks.check_trainer_values(sweep, entry, dimensions.places)
        notes += checks.trainer_warnings(sweep, entry, dimensions.places)
    notes += checks.resource_warnings(sweep, entry)
    return sweep, list(dict.fromkeys(notes))


def _read(path: Path) -> tuple[dict[str, Any], Place]:
    with suppress(PermissionError):  # reading it says so
        if not Path(path).exists():
            raise UserError(
                f"{path}: there is no such file; `tune init` writes one, or name yours with --params"
            )
    return read_with_place(path)


def _name_warnings(document: dict[str, Any], file: Place, name: str) -> list[str]:
    warnings = []
    for other in document:
        if other != MASTER and other.upper() == MASTER and other != name:
            warnings.append(f"{file[other]}: is an ordinary entry; write MASTER for values that all share")
        elif other != name and other.casefold() == name.casefold():
            warnings.append(
                f"{file[other]}: differs from {printable(name)} only by case, so their folders would merge "
                "when copied to a Mac or Windows; rename one"
            )
    return warnings


def _gives_model(entry: Entry) -> bool:
    cases = entry.values["cases"].value if "cases" in entry.values else None
    if (
        isinstance(cases, list)
        and cases
        and all(isinstance(case, dict) and "model" in case for case in cases)
    ):
        return True
    return "model" in entry.values


def _model_from_name(entry: Entry, notes: list[str]) -> str:
    near = did_you_mean(entry.name.partition("_")[0], LISTED)
    for name in entry.lineage:
        if "_" in name.partition(":")[2]:
            raise entry.place.error('the name does not show where module:callable ends; add a "model" key')
        if model := model_in(name):
            if near and name != entry.name:
                notes.append(
                    f"{entry.place}: its name has no model, so it trains {model} like its base{near}"
                )
            return model
    raise entry.place.error(
        f"the entry's name does not begin with a model{near or '.'} Name it MODEL_SOMETHING "
        '(see `tune models`), or give it a "model", or a "command" for your own program'
    )


def _command(entry: Entry, dimensions: Dimensions) -> list[str] | None:
    if not entry.is_own_program:
        return None
    cases = dimensions.cases
    in_every_case = [key for key in (cases[0] if cases else ()) if all(key in case for case in cases)]
    given = entry.values["command"]
    return read_command(given.value, given.place, [*dimensions.lists, *dimensions.ranges, *in_every_case])
