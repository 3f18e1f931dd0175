"""Which figures a report has, and a folder that holds today's and no earlier ones."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from tuner.common.files import read_bytes, replacing, write_text
from tuner.report.analysis.costs import spending, unit_of
from tuner.report.analysis.findings import Finding
from tuner.report.analysis.fronts import front_of, trade_off_of
from tuner.report.analysis.scales import pictures
from tuner.report.analysis.studies import studies, study_of
from tuner.report.figures import effects, results
from tuner.report.figures.layout import clear_ticks, style
from tuner.report.figures.scales import scales
from tuner.report.standings.standings import Standings


def write_figures(
    standings: Standings, findings: Sequence[Finding], folder: Path, formats: Sequence[str]
) -> list[Path]:
    """Write every figure, and remove the earlier ones that are still exactly as tune wrote them."""
    record = folder.with_name(f".{folder.name}.sha256")
    earlier, written = (read_bytes(record) or b"").decode(errors="replace").splitlines(), []
    with matplotlib.rc_context(style()):
        for name, figure in figures(standings, findings):
            clear_ticks(figure)
            folder.mkdir(parents=True, exist_ok=True)
            for kind in formats:
                written.append(folder / f"{name}.{kind}")
                with replacing(written[-1], durable=False) as file:
                    figure.savefig(file, format=kind)
    for path in (path for kind in ("png", "pdf") for path in list(folder.glob(f"*.{kind}"))):
        if path not in written and path.is_file() and _checksum(path) in earlier:
            path.unlink()
    write_text(record, "".join(f"{_checksum(path)}\n" for path in written), durable=False)
    return written


def _checksum(path: Path) -> str:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"


def figures(standings: Standings, findings: Sequence[Finding]) -> Iterator[tuple[str, Figure]]:
    """Every figure of the report, each with its file's name."""
    unit, every = unit_of(standings.chosen), studies(standings)
    every += [study_of(part, [part]) for each in standings.contests if each.parts[1:] for part in each.parts]
    for prefix, study in zip(_prefixes([each.group.name for each in every]), every, strict=True):
        if study.leaders:
            yield f"{prefix}curves", results.curves(study, unit)
        if study.models:
            yield f"{prefix}models", results.models(study)
        if (second := trade_off_of(study.group)) and (front := front_of(study.group, second)).members:
            yield f"{prefix}front", results.front(study.group, front)
    for prefix, finding in zip(_prefixes([each.name for each in findings]), findings, strict=True):
        if not finding.effects.used:
            continue
        yield f"{prefix}hyperparameters", effects.hyperparameters(finding)
        for number, heat in enumerate(finding.effects.heat_maps, 1):
            pair = f"-{number}-{_plain(heat.across.key)[:30]}-{_plain(heat.down.key)[:30]}" * (number > 1)
            yield f"{prefix}heat-map{pair}", effects.heat_map(finding, heat)
        if any(each.importance is not None for each in finding.effects.importances):
            yield f"{prefix}importance", effects.importances(finding)
    drawn = pictures(standings.folders)
    for prefix, picture in zip(_prefixes([each.name for each in drawn]), drawn, strict=True):
        yield f"{prefix}scales", scales(picture)
    if unit:
        yield "cost", results.cost(spending(standings.chosen, unit).uses, unit)


def _prefixes(names: Sequence[str]) -> list[str]:
    return [f"{number}-{_plain(name)[:80]}-" if names[1:] else "" for number, name in enumerate(names, 1)]


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=]+", "-", name)
