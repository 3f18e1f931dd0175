"""A continued run beside the undisturbed one, and an entry's way into the file."""

import pytest

from tuner.control.importing import add_entry
from tuner.rehearsal.checks.continuing import compare
from tuner.space.text.document import read_document

CURVE = [9.0, 7.0, 5.0, 4.0, 3.5, 3.2]


@pytest.mark.parametrize(
    ("after", "is_exact", "started_over"),
    [
        ([5.0, 4.0, 3.5], True, False),
        ([7.0, 5.0, 4.0], True, False),  # it validates first
        ([5.4, 4.3, 3.6], False, False),  # it forgot its momentum
        (CURVE, None, True),
        ([9.1, 6.9, 5.1], None, True),
    ],
)
def test_continuing_is_told_from_starting_over(after, is_exact, started_over):
    found = compare(CURVE, CURVE[:2], after)
    assert found.started_over == started_over and is_exact in (None, found.is_exact)


def test_a_curve_that_has_levelled_off_is_not_taken_to_have_started_over():
    curve = [5.75, 5.25, 4.47, 3.96, 3.87, 3.85, 3.86]
    found = compare(curve, curve[:3], [4.5, 3.99, 3.86, 3.856, 3.871])  # on other random batches
    assert not found.started_over and found.gap == pytest.approx(0.03)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_all_that_is_in_the_file_stays_as_it_was_typed(tmp_path, encoding):
    file, head = tmp_path / "parameters.json", "// {é}\r\n{"
    rest = '\r\n  "old":   {"lr": [1e-4,], }, // mine\r\n}\r\n'
    file.write_bytes((head + rest).encode(encoding))
    file.chmod(0o600)
    for entry in ({"a": {"b": 1}}, {"a": 2}):  # added, and then replaced
        add_entry(file, "new", entry)
        text = file.read_bytes().decode(encoding)
        assert text.startswith(head) and text.endswith(rest) and text.count("\n") == text.count("\r\n")
        assert read_document(file)["new"] == entry and file.stat().st_mode & 0o777 == 0o600
