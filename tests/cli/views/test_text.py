import math

from tuner.cli.views.text import paragraph, print_json


def test_json_has_null_for_a_number_that_is_not_finite(capsys):
    print_json([{"curve": (1.5, math.nan, -math.inf), "name": "NaN"}])
    assert capsys.readouterr().out == '[{"curve": [1.5, null, null], "name": "NaN"}]\n'


def test_a_wrapped_paragraph_keeps_markup_and_emoji_codes_as_text():
    text = " ".join(["[red]x[/red] :smile:"] * 9)
    lines = paragraph(text, hang=2)
    assert len(lines) == 3
    assert " ".join(lines).split() == text.split()
