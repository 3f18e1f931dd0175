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
    from tuner.report.analysis.findings import comparable, findings
    from tuner.report.load.filters import about_values, why_none
    from tuner.report.load.folders import nothing_yet, open_folders
    from tuner.report.load.results import collect

    folders = open_folders(outs or [])
    results, where = collect(folders, last=last, judge=judge, metric=metric, goal=goal), where or []
    if ignored := [each for each in where if each not in about_values(where, results)]:
        note(f"Ignored {' and '.join(ignored)}: to pick trials by how they did would bias the estimates.")
    groups = comparable(results, where)
    found = findings(groups)
    if not results:
        note("There are no trials yet." if folders else nothing_yet())
    elif not found:
        note("No key varies among these trials." if groups else why_none(results, where))
    if as_json:
        print_json(row for finding in found for row in finding.rows())
    else:
        print_lines(stacked(list(map(finding_lines, found))))
