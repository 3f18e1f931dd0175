"""The manual against the code."""

import argparse
import re
from pathlib import Path

import pytest

from tests.support import command_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The files that the worked changes of architecture.md tell the reader to write
NEW_IN_EXAMPLES = {
    "search/samplers/sobol.py",
    "search/stoppers/NAME.py",
    "cluster/pbs/backend.py",
    "metrics/sources/sqlite.py",
}


def test_the_command_reference_is_current():
    hint = "run python -m tests.support.command_reference"
    assert command_reference.PAGE.read_text() == command_reference.page(), hint


def test_the_command_reference_leaves_out_hidden_flags():
    assert argparse.SUPPRESS not in command_reference.PAGE.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_cited_paths_tests_and_modules_exist(page):
    text, packages = page.read_text(), "|".join(each.name for each in (ROOT / "tuner").iterdir())
    for path in re.findall(r"`((?:tuner|tests|benchmarks|examples|docs|\.ci)/[\w./-]*)[ `:]", text):
        assert (ROOT / path).exists(), path
    for path in re.findall(rf"`((?:{packages})/[\w/]+(?:\.py|/))`", text):
        assert (ROOT / "tuner" / path).exists() or path in NEW_IN_EXAMPLES, path
    for module in re.findall(r"python -m ((?:benchmarks|tests)[\w.]*\w)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    for name in re.findall(r"`(test_\w+_\w+)`", text):
        assert any(f"def {name}(" in each.read_text() for each in ROOT.glob("tests/**/test_*.py")), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_flags_in_examples_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for name, command in command_reference.commands():
        known = {flag for flags, _ in command_reference.options(name, command) for flag in flags} | {"--help"}
        for example in re.findall(rf"\b{name} [^`\n#|;]*", text):
            assert set(re.findall(r"(?<= )--[a-z][\w-]*", example.partition(" -- ")[0])) <= known, example


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
