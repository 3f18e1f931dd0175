import json

import pytest

from tuner.common.errors import UserError
from tuner.programs.kinds import load_sweep, program_of
from tuner.space import grid
from tuner.space.entries.overrides import Override


class ParameterFile:
    """Writes entries, a key a line, and loads one of them."""

    def __init__(self, path):
        self.path = path
        self.notes = ""

    def load(self, body, *overrides, name="resnet18_a", **others):
        self.path.write_text(json.dumps(others | {name: body}, indent=1))
        sweep, notes = load_sweep(self.path, name, overrides=list(map(Override.parse, overrides)))
        self.notes = "\n".join(notes)
        return sweep

    def values(self, keys, body, *overrides, **options):
        """The values of one key, or of a tuple of keys, in each point."""
        points = grid.points(self.load(body, *overrides, **options))
        return [point[keys] if isinstance(keys, str) else tuple(map(point.get, keys)) for point in points]

    def configs(self, body, *overrides, **options):
        sweep = self.load(body, *overrides, **options)
        return [program_of(sweep).trial_name(point)[1] for point in grid.points(sweep)]

    def refusal(self, body, *overrides, **options):
        with pytest.raises(UserError) as caught:
            self.load(body, *overrides, **options)
        return str(caught.value)

    def blamed_line(self, message):
        """The text of the line that a message points to."""
        assert message.startswith(f"{self.path}:")
        number = int(message.removeprefix(f"{self.path}:").partition(":")[0])
        return self.path.read_text().splitlines()[number - 1]
