from typing import TYPE_CHECKING, Annotated, Any

from tuner.cli import options
from tuner.cli.options import option
from tuner.cli.views.text import note, paragraph, print_json, print_lines, stacked
from tuner.common.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from tuner.search.scales.prediction import Prediction, Predictor
    from tuner.space.sweep import Params, Sweep


def predict(
    out: options.Out,
    values: Annotated[
        list[str] | None,
        option("KEY=VALUE", "Another scale than the last, as in width=4096. May be repeated.", "--set"),
    ] = None,
    entry: options.Entry = None,
    as_json: options.Json = False,
) -> None:
    """Predict the best values at a scale, from search.scales.

    It trains nothing. Each number comes with its 90% interval.
    """
    from tuner.space.entries.overrides import Override

    predictor = _predictor(out, entry)
    prediction = predictor.predict(_scale(predictor.sweep, dict(map(Override.parse, values or ()))))
    remarks = [*prediction.notes, *filter(None, [predictor.check()])]
    if as_json:
        print_json(_rows(prediction))
        note(*remarks)
    else:
        print_lines(stacked([_lines(predictor, prediction), *map(paragraph, remarks)]))


def _predictor(out: str, entry: str | None) -> "Predictor":
    from tuner.report.load.folders import open_folders
    from tuner.report.load.scales import predictors

    [folder] = open_folders([out])
    found = predictors(folder)
    if not found:
        raise UserError(
            f"{folder.path}: no sweep here has search.scales, so there is nothing to predict from"
        )
    if entry is None and len(found) > 1:
        raise UserError(f"{folder.path}: holds {', '.join(found)}; choose one with --entry")
    if entry is not None and entry not in found:
        hint = did_you_mean(entry, found) or f"; it has {', '.join(found)}"
        raise UserError(f"{folder.path}: no search over scales is named {entry}{hint}")
    return found[entry or next(iter(found))]


def _scale(sweep: "Sweep", written: "Params") -> "Params":
    """The last scale, with the values of --set in place of its own."""
    from tuner.programs.kinds import program_of
    from tuner.space.entries.overrides import COMMAND_LINE
    from tuner.space.entries.values import Reader, one_of_each

    last = sweep.search.scales[-1].set
    for key in written.keys() - last.keys():
        hint = did_you_mean(key, last) or f"; they set {', '.join(last)}"
        raise COMMAND_LINE[key].error(f"is not a key of the scales{hint}")
    return last | one_of_each(written, COMMAND_LINE, Reader(program_of(sweep).keys, []))


def _rows(prediction: "Prediction") -> list[dict[str, Any]]:
    return [
        {"key": each.key, "value": each.value, "low": each.low, "high": each.high, "note": each.note or None}
        for each in prediction.estimates
    ]


def _lines(predictor: "Predictor", prediction: "Prediction") -> list[str]:
    from tuner.cli.views.tables import table
    from tuner.space.spelling import spell
    from tuner.space.stages import in_words

    known = [each for each in prediction.estimates if each.value is not None]
    if not known:
        return []
    rows = [[each.key, spell(each.value), each.interval or None] for each in known]
    lines = paragraph(f"The best values at {in_words(prediction.scale)}", style="bold")
    lines += table(["key", "value", "90% interval"], rows)
    worked_out = {key: prediction.params[key] for key in predictor.sweep.formulas}
    return lines + (
        paragraph(f"The formulas then give {in_words(worked_out)}.")
        if worked_out and known == prediction.estimates
        else []
    )
