import json

import pytest

from tuner.common.shipped_files import shipped
from tuner.programs.kinds import load_sweep
from tuner.space.entries.load import entry_names

SHIPPED = shipped("models") / "parameters.json"


@pytest.mark.parametrize("name", entry_names(SHIPPED))
def test_every_shipped_entry_loads_without_remark(name):
    sweep, notes = load_sweep(SHIPPED, name)
    assert not notes
    assert sweep.command or name.startswith(
        sweep.fixed["model"].removeprefix("timm:").partition(".")[0] + "_"
    )


def test_the_shipped_file_is_strict_json_so_that_any_tool_reads_it():
    assert list(json.loads(SHIPPED.read_text()))[1:] == entry_names(SHIPPED)
