"""From parameters.json to an entry, and from an entry to a sweep. `programs/kinds.py` joins the two."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.common.errors import UserError
from tuner.space import grid
from tuner.space.entries.dimensions import Dimensions
from tuner.space.entries.entry import MASTER, Entry, find_name, gather
from tuner.space.entries.formula_keys import check_formulas
from tuner.space.entries.search_section import read_search
from tuner.space.entries.sections import read_binds, read_env, read_notify, read_resources
from tuner.space.entries.values import Reader
from tuner.space.entries.where import check_where
from tuner.space.stages import check_stage, later_stages, own_part, with_each_stages_values, with_resources
from tuner.space.sweep import Sweep
from tuner.space.text.document import Location, printable, read_with_location


def entry_names(path: Path) -> list[str]:
    return [name for name in _read(path)[0] if name != MASTER]


def read_entry(path: Path, model: str, sub_conf: str | None, notes: list[str]) -> Entry:
    """The named entry of a parameter file. `model` alone may be an entry's whole name."""
    document, file = _read(path)
    entry = gather(document, file, find_name(document, file, model, sub_conf))
    entry.first_word = model if sub_conf else None
    notes += _name_warnings(document, file, entry.name)
    return entry


def build_sweep(entry: Entry, dimensions: Dimensions, reader: Reader) -> Sweep:
    """The sweep that an entry describes, apart from what names its program."""
    search = read_search(entry, dimensions, reader)
    sweep = Sweep(
        name=entry.name,
        fixed={key: values[0] for key, values in dimensions.lists.items() if len(values) == 1},
        choices={key: values for key, values in dimensions.lists.items() if len(values) > 1},
        ranges=dimensions.ranges,
        cases=dimensions.cases,
        case_ranges=dimensions.case_ranges if any(dimensions.case_ranges) else [],
        nested=dimensions.nested,
        formulas=dimensions.formulas,
        search=search,
        resources=read_resources(entry, reader.notes),
        env=read_env(entry.sections["env"]),
        binds=read_binds(entry.binds),
        notify=read_notify(entry),
    )
    _check_size(sweep, entry)
    given = entry.sections["search"]
    if search.then:
        check_stage(sweep, search.then.set, given["then"].location["set"])
        with_resources(sweep.resources, search.then.resources, given["then"].location["resources"])
    for index, scale in enumerate(search.scales):
        with_resources(sweep.resources, scale.resources, given["scales"].location[index]["resources"])
    if search.scales and not grid.varying(sweep):
        raise given["scales"].location.error(
            "no key is searched, so there is nothing to learn; give one a range or a list"
        )
    for each in with_each_stages_values(sweep):
        check_formulas(each, reader.keys, dimensions.locations)
    for each in [sweep, *later_stages(sweep)] if search.scales else [sweep]:
        if search.where:
            check_where(own_part(each), given["where"].location)
    return sweep


def _check_size(sweep: Sweep, entry: Entry) -> None:
    size = grid.size(sweep)
    if sweep.search.is_exhaustive and size > grid.MOST_POINTS:
        factors = [f"{len(values)} {key}" for key, values in sweep.choices.items()]
        factors += [f"{len(sweep.cases)} cases"] if sweep.cases else []
        raise entry.location.error(
            f"this grid has {size:,} points ({' x '.join(factors)}), and {grid.MOST_POINTS:,} is the most; "
            'shorten the lists, or sample them with "search": {"method": "auto", "trials": 100}'
        )


def _read(path: Path) -> tuple[dict[str, Any], Location]:
    with suppress(PermissionError):  # reading it says so
        if not Path(path).exists():
            raise UserError(
                f"{path}: there is no such file; `tune init` writes one, or name yours with --params"
            )
    return read_with_location(path)


def _name_warnings(document: dict[str, Any], file: Location, name: str) -> list[str]:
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
