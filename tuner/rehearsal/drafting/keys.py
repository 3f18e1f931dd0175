"""The entry's hyperparameters: those that the user has set or tune chooses, and the seed."""

from collections.abc import Sequence
from typing import Any

from tuner.common.errors import UserError, did_you_mean
from tuner.programs.command.received import Option, Received, seed_among
from tuner.rehearsal.drafting.draft import TRIALS, Draft
from tuner.rehearsal.drafting.ranges import drafted_ranges
from tuner.rehearsal.drafting.settings import Setting, find_setting
from tuner.space.entries.overrides import Override
from tuner.workspace.manifest import some_of

_STYLES = {"hydra": "hydra", "lightning": "lightning", None: "none"}


def draft_keys(
    draft: Draft, given: Sequence[Override], settings: list[Setting], received: Received
) -> list[str]:
    """Add the searched keys to the draft. Returns those whose ranges are tune's own idea."""
    for key, written in _with_ranges_whole(given, settings).items():
        setting = _setting_for(key, settings, received)
        is_one_list = isinstance(setting.value, list) and _is_flat_list(written)
        draft.keys[setting.key if setting.config else key] = setting, [written] if is_one_list else written
    is_searched = any(
        isinstance(written, dict) or (isinstance(written, list) and written[1:])
        for _, written in draft.keys.values()
    )
    drafted = [] if is_searched else _draft_ranges(draft, settings)
    has_range = any(isinstance(written, dict) for _, written in draft.keys.values())
    if has_range and "search.gpu_hours" not in dict(draft.overrides):
        draft.search["trials"] = TRIALS
    has_config = any(setting.config for setting, _ in draft.keys.values())
    style = "flags" if is_parsed_by_hand(settings, received) else _STYLES.get(received.library, "flags")
    draft.program["args"] = "none" if has_config else style
    _draft_seed(draft, [each for each in settings if has_config or not each.config])
    return drafted


def is_parsed_by_hand(settings: Sequence[Setting], received: Received) -> bool:
    """Whether the script takes `--key=value` with no library, and so may take any of its variables."""
    return not received.library and any((each.prefix or "").startswith("--") for each in settings)


def _with_ranges_whole(given: Sequence[Override], settings: list[Setting]) -> dict[str, Any]:
    """`lr.low=0.001` changes one part of the range that would have been drafted, if there is one."""
    keys: dict[str, Any] = {}
    for key, written in given:
        name, _, part = key.rpartition(".")
        owner = None if find_setting(settings, key) else find_setting(settings, name)
        if owner and part in ("low", "high", "log", "step"):
            drafted = next((span for _, span in drafted_ranges([owner])), {})
            keys[name] = (keys[name] if isinstance(keys.get(name), dict) else drafted) | {part: written}
        else:
            keys[key] = written
    return keys


def _is_flat_list(written: Any) -> bool:
    return isinstance(written, list) and not any(isinstance(each, list) for each in written)


def _setting_for(key: str, settings: list[Setting], received: Received) -> Setting:
    setting = find_setting(settings, key)
    if setting is None and received.library and not received.all("unknown"):
        names = [each.key for each in settings]
        fix = did_you_mean(key, names) or f"; it has {some_of(names, 20)}"
        raise UserError(f"--set {key}: the program has no such option{fix}")
    return setting or Setting(key, None, f"--{key}={{}}")


def _draft_ranges(draft: Draft, settings: list[Setting]) -> list[str]:
    fixed = {setting.key for setting, _ in draft.keys.values()}
    ranges = drafted_ranges([each for each in settings if each.key not in fixed])
    if not ranges:
        numbers = [each.key for each in settings if type(each.value) in (int, float)]
        has = f". It has {some_of(numbers, 20)}" if numbers else ""
        raise UserError(
            "No learning rate or the like was found among the program's settings; say what to search, as in "
            f"--set {(numbers or ['lr'])[0]}=0.1,0.2{has}"
        )
    draft.keys |= {setting.key: (setting, span) for setting, span in ranges}
    draft.search["baseline"] = {setting.key: setting.value for setting, _ in ranges}
    return [setting.key for setting, _ in ranges]


def _draft_seed(draft: Draft, settings: list[Setting]) -> None:
    passable = {each.key: each for each in settings if each.spelling or each.words or each.config}
    found = seed_among(Option(key, [], each.value, each.spelling) for key, each in passable.items())
    seed = passable[found.name] if found else None
    if "seed" in draft.keys or (seed and seed.config):
        return
    if seed is None:
        draft.seed = ""
    elif seed.words and type(seed.value) is int:
        draft.keys["seed"] = seed, seed.value
    elif isinstance(seed.spelling, dict):  # LightningCLI's is true until it is given a number
        draft.seed = seed.spelling.get("true", "").replace("True", "{}")
    else:
        draft.seed = seed.spelling
