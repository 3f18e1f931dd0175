"""docs/parameters.md and docs/own-program.md say what the code does."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.cli import tune
from tuner.programs.kinds import load_sweep
from tuner.space.entries.load import entry_names
from tuner.space.entries.sections import RESOURCE_KEYS, SEARCH_KEYS
from tuner.space.sweep import Resources, SearchSpec

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/parameters.md").read_text()
EXAMPLES = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
EXAMPLES += [json.dumps({name: entry}) for name, entry in manual.ENTRIES.items()]


def table(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [row.split(" | ") for row in re.findall(r"^\| (`.*) \|$", section, re.MULTILINE)]


@pytest.mark.parametrize(
    ("section", "keys", "spec"),
    [("search", SEARCH_KEYS, SearchSpec), ("resources", RESOURCE_KEYS, Resources)],
)
def test_the_tables_have_every_key_and_its_default(section, keys, spec):
    documented = {key.strip("`"): default for key, default, _ in table(f"`{section}`")}
    defaults = {key.removesuffix("_"): value for key, value in dataclasses.asdict(spec()).items()}
    assert list(documented) == list(keys) == list(defaults)
    for key, default in defaults.items():
        if default in (None, []):
            assert not documented[key].startswith("`")
        else:
            assert documented[key].startswith("`" + json.dumps(default).strip('"') + "`")


def test_every_shipped_entry_is_listed():
    listed = [name for row in table("The entries that come with tune") for name in row[0].split(", ")]
    assert sorted(listed) == sorted(f"`{name}`" for name in entry_names(ROOT / "models/parameters.json"))


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_every_example_loads_without_remark(file, example):
    file.path.write_text(example)
    assert {tuple(load_sweep(file.path, name)[1]) for name in entry_names(file.path)} == {()}


def test_the_commands_print_what_the_page_shows(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/parameters.json").write_text(EXAMPLES[0])
    shown = re.findall(r"```console\n\$ tune (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert shown
    for arguments, output in shown:
        assert tune(*shlex.split(arguments), cwd=tmp_path).stdout == output
