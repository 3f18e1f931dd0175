"""Says in words what a search will try, where a list of config strings cannot."""

from tuner.common.wording import listing
from tuner.space import grid
from tuner.space.schema.rules import shown
from tuner.space.spelling import spell
from tuner.space.sweep import Range, Sweep
from tuner.space.text.document import printable

_MOST_CASES = 12


def can_be_listed(sweep: Sweep) -> bool:
    return not grid.all_ranges(sweep) and grid.size(sweep) <= grid.MOST_POINTS


def outline(sweep: Sweep) -> list[str]:
    """Sentences that say what the search will do; none when every point will simply be run."""
    return _of_the_space(sweep) + about_runs(sweep)


def about_runs(sweep: Sweep) -> list[str]:
    """A sentence on `search.over`, if the entry has it."""
    over = (
        listing(f"{key} {shown(values)}" for key, values in sweep.search.over.items())
        if sweep.search.over
        else ""
    )
    sentence = f"A configuration scores its mean over {over}. Only those that may win get more than one run."
    return [printable(sentence)] if over else []


def _of_the_space(sweep: Sweep) -> list[str]:
    search = sweep.search
    limits = [f"{search.trials} trials"] if search.trials else []
    limits += [f"{search.gpu_hours:g} GPU-hours"] if search.gpu_hours else []
    subject = f"The {search.method} search (at most {' and '.join(limits)})"
    if can_be_listed(sweep):
        size = sum(1 for _ in grid.points(sweep)) if search.where else grid.size(sweep)
        may_skip = search.gpu_hours or (search.trials or size) < size
        return [f"{subject} chooses among these {size:,} points."] if may_skip else []
    lines = [
        f"{subject} chooses values as it runs,",
        "so its config strings are not known in advance. It searches:",
    ]
    lines += [f"  {printable(key)}: {_span(span)}" for key, span in sweep.ranges.items()]
    lines += [
        f"  {printable(key)}: one of {printable(shown(values))}" for key, values in sweep.choices.items()
    ]
    lines += [f"  {len(sweep.cases)} cases{':' * bool(sweep.case_ranges)}"] if sweep.cases else []
    for case, ranges in zip(sweep.cases[:_MOST_CASES], sweep.case_ranges, strict=False):
        parts = [f"{key}={spell(value)}" for key, value in case.items()]
        lines.append(
            printable(f"    {'; '.join(parts + [f'{key}: {_span(span)}' for key, span in ranges.items()])}")
        )
    lines += [f"  {printable(key)} = {printable(text)}" for key, text in sweep.formulas.items()]
    return lines + [f"  only where {printable(text)}" for text in search.where]


def _span(span: Range) -> str:
    traits = [f"{spell(span.low)} to {spell(span.high)}"]
    traits += ["logarithmic"] if span.log else []
    traits += [f"in steps of {spell(span.step)}"] if span.step else ["whole numbers"] if span.integer else []
    return ", ".join(traits)
