import pytest

from tuner.cli.views import meter


@pytest.mark.parametrize(("unit", "line"), [("bytes", "3 kB of 4 kB"), ("images", "3,000 of 4,000 images")])
def test_a_log_gets_lines_of_progress(unit, line, capsys, monkeypatch):
    monkeypatch.setattr(meter, "SECONDS_BETWEEN_LINES", 0)
    with meter.meter("Copying", 4000, unit) as advance:
        advance(1000)
        advance(2000)
    assert capsys.readouterr().err.splitlines()[-1] == f"Copying: {line}"
