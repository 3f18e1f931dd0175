"""Today's interface against every release's. Additions pass; removals and changes fail."""

import json

import pytest

from tests.release import interface
from tests.release.user import FIXTURES, RELEASES, ROOT, unpack_release

RECORDS = [json.loads((FIXTURES / f"interface-{commit}.json").read_text()) for commit in RELEASES]
RELEASED = {name: sorted({fact for each in RECORDS for fact in each.get(name, ())}) for name in RECORDS[-1]}
MARKS = {"json_of_the_queue": [pytest.mark.slurm]}


def lost(name, checkout, folder):
    found = interface.facts(getattr(interface, name), checkout, folder)
    return [fact for fact in RELEASED[name] if fact not in found]


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, [])) for name in RELEASED])
def test_what_was_released_is_still_there(name, tmp_path):
    missing = lost(name, ROOT, tmp_path)
    assert not missing, "no longer true:\n" + "\n".join(missing)


def test_the_json_of_every_command_that_has_it_is_recorded():
    declared = [fact.removeprefix("tune ") for fact in RELEASED["commands"]]
    commands = {fact.partition(" --json:")[0] for fact in declared if " --json:" in fact} | {"eval"}
    keys = [fact for facts in RELEASED.values() for fact in facts if " --json []." in fact]
    assert len(commands) == 19
    assert [name for name in commands if not any(key.startswith(f"{name} ") for key in keys)] == []


def test_a_renamed_flag_is_noticed_and_an_added_one_is_not(tmp_path):
    checkout = unpack_release(tmp_path / "checkout", RELEASES[-1])
    module = checkout / "tuner" / "cli" / "main.py"
    module.write_text(module.read_text().replace('"--version"', '"--release", "-V"'))
    assert lost("commands", checkout, tmp_path) == ["tune --version: takes no value, default false"]
