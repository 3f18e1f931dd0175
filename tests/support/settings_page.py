"""Writes the settings page: python -m tests.support.settings_page > docs/settings.md"""

import json
from itertools import groupby

from tuner.train.setting import Setting
from tuner.train.settings import SETTINGS

INTRODUCTION = """\
# The trainer's settings

<!-- Written by: python -m tests.support.settings_page > docs/settings.md -->

Each setting is a key of `parameters.json`, and a flag of `tune train`: `lr_value` is
`--lr-value`. A flag that takes true or false may stand alone (`--nesterov`) or be negated
(`--no-channels-last`). A list is written `--milestones 30,60`. `none` unsets a setting that has no default.

The brackets give a setting's default, and then what it takes. Those under Running and Speed are not part of a
trial's name, so they cannot be searched, and may change when a run is continued.
[Training](training.md) explains the schedules, recipes and rules.
"""


def render() -> str:
    parts = [INTRODUCTION]
    for group, settings in groupby(SETTINGS.values(), key=lambda setting: setting.group):
        parts.append(f"\n## {group}\n\n")
        parts += map(_row, settings)
    return "".join(parts)


def _row(setting: Setting) -> str:
    default = "unset" if setting.default is None else f"`{json.dumps(setting.default)}`"
    takes = ", ".join(f"`{choice}`" for choice in setting.choices) or setting.allowed
    return f"- **`{setting.name}`** ({default}; {takes.removeprefix('a ')}): {setting.help}\n"


if __name__ == "__main__":
    print(render(), end="")
