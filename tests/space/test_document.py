import codecs
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tuner.common.errors import UserError
from tuner.space.text.document import read_document
from tuner.space.text.syntax import BadSyntax, parse

CLEAN = '{\n "a": {\n  "lr": [0.5, 4e-05],\n  "on": true,\n  "off": null,\n  "at": "/é#x//y"\n }\n}\n'

SAVED = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "old mac, with a comment": ("// top\n" + CLEAN).replace("\n", "\r").encode(),
    "end-of-file mark": CLEAN.encode() + b"\x1a",
    **{
        name: CLEAN.encode(name)
        for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")
    },
    "utf-16-be with a mark": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
}
TYPED = {
    "comments": CLEAN.replace("true,", 'true/* "x": 1,\n */, // it\'s on\n # really'),
    "comment keys": CLEAN.replace('"on"', '"_comment": "a", "_comment": "b", "//": "c", "on"'),
    "trailing commas": CLEAN.replace("5]", "5,]").replace('y"', 'y",').replace(" }", " },"),
    "python": repr(json.loads(CLEAN)),
    "bare keys": CLEAN.replace('"lr"', "lr"),
    "short numbers": CLEAN.replace("0.5", "+.5").replace("4e-05", "4E−5"),
    "word processor": CLEAN.replace('"on"', "“on”").replace("  ", "\u00a0\u200b"),
    "code fence": f"```json\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", [*SAVED, *TYPED])
def test_a_file_as_people_save_or_type_it_gives_the_clean_result(tmp_path, form):
    path = tmp_path / "p.json"
    path.write_bytes(SAVED.get(form) or TYPED[form].encode())
    assert read_document(path) == json.loads(CLEAN)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ("05],", "05] // why", 3, "a comma is missing; add one at the end of this line"),
        ("0.5,", "0.5", 3, "a comma is missing; add one before '4e-05"),
        ('"off"', '"lr"', 5, "'lr' is repeated (first on line 3)"),
        ("05]", "05", 3, "add the missing ]"),
        (" }\n", "", 1, "add the missing }"),
        (" }\n", " }}\n", 8, "one } too many"),
        ('y"', "y", 6, "quote is not closed"),
        ('"on":', '"on" =', 4, "colon is missing"),
        ("true", "", 4, "expected a value"),
        ("true", "0,5", 4, "decimals with a point"),
        ("0.5", "0,05", 3, "decimals with a point"),
        ("true", "cos", 4, "put text in quotes"),
        ("true", "NaN", 4, "finite"),
        ("true", "1e999", 4, "finite"),
        ("true", "(1, 2)", 4, "list in [ ]"),
        ("true", "[" * 2000, 4, "nested"),
        ("true", "/* never", 4, "never closed"),
        ("/é", "C:\\data", 6, "backslash"),
        ("/é", "\\u0000", 6, "NUL"),
        ("/é", "\\ud83d", 6, "half of"),
        ('  "on"', '<<<<<<< HEAD\n"on"', 4, "merge conflict"),
        (CLEAN, " ", 1, "empty"),
        (CLEAN, "[]", 1, "one object"),
        (CLEAN, "{\\rtf1", 1, "plain text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line_end, old, new, line, says):
    path = tmp_path / "p.json"
    path.write_bytes(CLEAN.replace(old, new).replace("\n", line_end).encode())
    with pytest.raises(UserError) as caught:
        read_document(path)
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert says in str(caught.value)


def test_a_folder_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        read_document(tmp_path)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT.map("k{}".format), inner),
    max_leaves=8,
)


@settings(
    derandomize=True, max_examples=60, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(JSON, st.booleans())
def test_strict_json_is_read_as_the_standard_library_reads_it(value, ascii_only):
    assert repr(parse(json.dumps(value, ensure_ascii=ascii_only))[0]) == repr(value)


def test_no_single_slip_of_the_hand_crashes_the_parser():
    refused = 0
    for at in range(len(CLEAN)):
        for slip in ["", *"{}[],:\"'\\/*#-e \n"]:
            try:
                parse(CLEAN[:at] + slip + CLEAN[at + 1 :])
            except BadSyntax as error:
                refused += 1
                assert 1 <= error.line <= CLEAN.count("\n") + 2
    assert refused > len(CLEAN)
