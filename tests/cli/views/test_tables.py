import io
import sys
from itertools import product

import pytest
from rich.cells import cell_len

from tuner.cli.views.tables import Styled, print_table, table


def test_numbers_go_right_and_words_left():
    assert table(["name", "n"], [["a", 1000], ["long name", 0.5], ["c", None]]) == [
        "name          n",
        "a          1000",
        "long name   0.5",
        "c             -",
    ]


def test_long_text_wraps_and_nothing_is_lost():
    lines = table(["n", "name"], [[1, "x" * 200], [2, "学習" * 50]])
    assert max(map(cell_len, lines)) <= 80
    assert "".join(lines).count("x") == 200
    assert "".join(lines).count("学") == 50


def test_a_column_with_no_number_yet_stays_right():
    assert table(["value"], [[None]]) == ["value", "    -"]


def test_too_many_columns_continue_below():
    headers = ["#", *(f"hyperparameter_{n}" for n in range(9))]
    lines = table(headers, [["first", *range(100, 109)]])
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("first") for line in lines) == 3
    assert set(headers) | set(map(str, range(100, 109))) <= set(" ".join(lines).split())


def test_a_table_of_trials_continues_under_their_ids():
    headers = ["state", "id", *(f"hyperparameter_{n}" for n in range(9))]
    lines = table(headers, [["paused", "abc2345", *range(100, 109)]])
    assert [line.split()[0] for line in lines if " 10" in line] == ["paused", "abc2345", "abc2345"]


def test_numbers_too_wide_for_the_page_are_not_cut():
    assert "".join(table(["a", "b"], [["1" * 70, "2" * 70]])).count("2") == 70


@pytest.mark.parametrize("columns", [40, 57, 80])
def test_any_mix_of_widths_fits_the_page_and_loses_nothing(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    for widths in product([0, 1, 13, 90], repeat=3):
        for characters in ("xyz", "1y3"):
            row = [character * width for character, width in zip(characters, widths, strict=True)]
            lines = table(["", "", "", ""], [["#", *row]])
            assert max(map(len, lines)) <= columns
            assert tuple(map("".join(lines).count, characters)) == widths


def test_text_stays_text(capsys):
    print_table(["a"], [["[red]x[/red] \x1b[2J\x1b]0;title\x07\n"], [Styled("fine", "green")]], title="[b]")
    printed = capsys.readouterr().out
    assert "[red]x[/red]" in printed and "[b]" in printed
    assert "\x1b" not in printed and "\x07" not in printed


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert table(["a"], [[Styled("ok", "green")]])[1] == "\x1b[32mok\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert table(["a"], [[Styled("ok", "green")]])[1] == "ok"


def test_an_ascii_terminal_does_not_crash(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    print_table(["site"], [["Béluga"]])
    assert sys.stdout.buffer.getvalue() == b"site\nB?luga\n"
