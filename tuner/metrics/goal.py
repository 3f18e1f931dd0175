"""The one rule for whether a metric should be low or high."""

import re

from tuner.common.errors import UserError

_SPLIT = r"(training|train|validation|valid|val|dev|eval|test)"
_NAME = re.compile(rf"(?:{_SPLIT}[_/. -]?)?(?P<name>.+?)(?:[_/. -]{_SPLIT})?")
_GOALS = {
    "min": "loss error err perplexity ppl nll mse rmse mae wer cer fid seconds gpu_hours parameters",
    "max": "acc accuracy acc1 acc5 top1 top5 f1 auc auroc map miou dice bleu psnr reward",
}
_GOAL_OF = {name: goal for goal, names in _GOALS.items() for name in names.split()}


def goal_by_name(metric: str) -> str | None:
    """`min` or `max` if the whole name, less a split such as `val_`, is on the list."""
    found = _NAME.fullmatch(metric.lower())
    return _GOAL_OF.get(found["name"]) if found else None


def goal_of(metric: str, fix: str) -> str:
    """The goal by the name. Otherwise it raises UserError, which asks the user to do `fix`."""
    if goal := goal_by_name(metric):
        return goal
    raise UserError(f"the name {metric} does not tell whether lower or higher is better; {fix}")
