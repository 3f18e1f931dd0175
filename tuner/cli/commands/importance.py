from tuner.cli import options
from tuner.cli.views.text import note, print_json, print_lines, stacked


def importance(
    outs: options.Outs = None,
    where: options.Where = None,
    last: options.Last = False,
    judge: options.Judge = None,
    metric: options.Metric = None,
    goal: options.Goal = None,
    as_json: options.Json = False,
) -> None:
    """Estimate how much each searched key mattered."""
    from tuner.cli.views.importance import finding_lines
    from tuner.report.analysis.findings import findings
    from tuner.report.load.folders import nothing_yet, open_folders

    selection = options.Selection(where=where, last=last, judge=judge, metric=metric, goal=goal)
    standings = selection.standings(open_folders(outs or [])).by_values_only
    if ignored := [each for each in where or [] if each not in standings.options.where]:
        note(f"Ignored {' and '.join(ignored)}: to pick trials by how they did would bias the estimates.")
    found = findings(standings)
    if not standings.chosen:
        note(standings.why_empty if standings.folders else nothing_yet())
    elif not found:
        note("No key varies among these trials.")
    if as_json:
        print_json(row for finding in found for row in finding.rows())
    else:
        print_lines(stacked(list(map(finding_lines, found))))
