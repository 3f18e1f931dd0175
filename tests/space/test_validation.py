"""The one validator, on what people type."""

from typing import Annotated

import pytest

from tuner.common.errors import UserError
from tuner.space.schema.rules import Count, Rule, Seconds
from tuner.space.schema.validation import validate
from tuner.space.sweep import Confirm
from tuner.space.text.document import Location

HERE = Location("f.json")["key"]


@pytest.mark.parametrize(
    ("written", "kind", "value"),
    [
        *((text, Count, 3) for text in (3, 3.0, "3", " +3 ", "003", "3e0")),
        (".5", float, 0.5),
        (2, float, 2.0),
        *((word, bool, True) for word in (True, "True", "yes", "ON", 1)),
        *((word, bool, False) for word in (False, "no", "off", 0)),
        (1234, str, "1234"),
        ("a", list[str], ["a"]),
        ({"A": 1}, dict[str, str], {"A": "1"}),
        (None, Count | None, None),
        ("90", Seconds, 90),
        ("2m", Seconds, 120),
        (True, Confirm | None, Confirm()),
        ("false", Confirm | None, None),
        ({"top": "2"}, Confirm | None, Confirm(top=2)),
        (" MAX ", Annotated[str, Rule(choices=("max", "min"))], "max"),
    ],
)
def test_what_is_meant_is_read(written, kind, value):
    read = validate(written, kind, HERE)
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("written", "kind", "says"),
    [
        *((value, Count, "a whole number, at least 1") for value in (0, 2.5, True, "x", None, [1], 10**200)),
        *((value, float, "must be a number") for value in ("nan", "inf", False)),
        ("0,5", float, "with a point"),
        ("maybe", bool, "true or false"),
        (True, str, "must be text"),
        (7, dict[str, str], "expected an object"),
        ({"tpo": 1}, Confirm, "did you mean top"),
    ],
)
def test_anything_else_is_refused_with_its_place(written, kind, says):
    with pytest.raises(UserError, match=f"^f.json: key.*{says}"):
        validate(written, kind, HERE)
