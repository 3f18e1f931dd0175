"""What `tune importance` shows."""

from tuner.cli.views.tables import table
from tuner.cli.views.text import paragraph
from tuner.report.analysis.findings import Finding
from tuner.report.render.importances import importance_table


def finding_lines(finding: Finding) -> list[str]:
    texts = importance_table(finding)
    heading = f"{finding.name}: each key's share of the variation in {finding.effects.objective.metric}"
    lines = paragraph(heading, style="bold") + table(texts.headers, texts.rows, indent=2)
    return lines + paragraph(finding.basis, indent=2, style="dim")
