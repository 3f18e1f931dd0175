import sys
from typing import Annotated

from tuner.cli import options
from tuner.cli.options import flag, option
from tuner.common.wording import count, spell_bytes


def clean(
    out: options.Out,
    keep: Annotated[int, option("N", "How many of each group's best to spare.", minimum=0)] = 1,
    everything: Annotated[
        bool,
        flag("--all", "Also those of failed and cancelled trials, which then start afresh."),
    ] = False,
    yes: Annotated[bool, flag("--yes", "Do not ask.", "-y")] = False,
) -> None:
    """Delete the checkpoints of all but the best. It lists them first; results and logs stay."""
    from tuner.control import clean as cleaning
    from tuner.store.paths import resolve_out
    from tuner.workspace.manifest import some_of

    plan = cleaning.plan_cleaning(resolve_out(out), keep=keep, resumable_too=everything)
    if not plan.doomed:
        print("There are no checkpoints to delete.")
        return
    print("Checkpoints to delete:")
    for each in plan.doomed:
        print(f"  {each.trial.id} ({each.trial.state}, {spell_bytes(each.size)}): {some_of(each.names)}")
    for trial in plan.kept:
        print(f"Kept: {trial.id}")
    total = f"{spell_bytes(sum(each.size for each in plan.doomed))} of {count(len(plan.doomed), 'trial')}"
    if not yes and not _agrees(f"Delete {total}?"):
        print("Nothing was deleted; --yes deletes without asking.")
        return
    cleaning.clean(plan)
    print(f"Deleted {total}.")


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print()
    return answer.strip().lower() in ("y", "yes")
