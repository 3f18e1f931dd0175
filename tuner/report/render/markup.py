"""Ranked trials as Markdown and LaTeX tables."""

import re

from tuner.report.render.certainty import why_unconfirmed
from tuner.report.render.tables import TextTable, comparison_table, measure, ranking_table
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Standings

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",  # after \\ it would start an option
    "]": "{]}",
    "*": "{*}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def tables(kind: str, standings: Standings, top: int | None) -> str:
    """A table for each group that has a ranking, and one that compares the groups if there are several."""
    write = _markdown if kind == "markdown" else _latex
    titled = [
        (_title(group), ranking_table(group, group.ranked[:top], ids=False))
        for group in standings.groups
        if group.ranked
    ]
    final = standings.final_groups
    titled += [("The best of each group", comparison_table(final))] if final[1:] else []
    return "\n".join(write(title, table) for title, table in titled)


def _title(group: Group) -> str:
    doubt = why_unconfirmed(group, group.ranked[0])
    return f"{group.name}: ranked by {measure(group)}" + f". #1 is not confirmed: {doubt}" * bool(doubt)


def _markdown(title: str, table: TextTable) -> str:
    rule = [":--" if n in table.words else "--:" for n in range(len(table.headers))]
    headers, *rows = (list(map(_in_markdown, row)) for row in [table.headers, *table.rows])
    lines = [f"| {' | '.join(row)} |" for row in [headers, rule, *rows]]
    return "\n".join([f"**{_in_markdown(title)}**", "", *lines, ""])


def _latex(title: str, table: TextTable) -> str:
    """A tabular for the booktabs package."""
    alignment = "".join("l" if n in table.words else "r" for n in range(len(table.headers)))
    headers, *rows = (" & ".join(map(_in_latex, row)) + r" \\" for row in [table.headers, *table.rows])
    lines = [f"% {' '.join(title.split())}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", headers]
    return "\n".join([*lines, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _in_markdown(text: str) -> str:
    """The text, escaped for Markdown. An underscore inside a word means nothing there, and stays."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _in_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
