import pytest

from tuner.common.errors import UserError
from tuner.space.schema.quantities import format_time, parse_memory, parse_time

HOUR = 3600


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        90: 5400,
        "90": 5400,
        "12:30": 750,
        "168:00:00": 168 * HOUR,
        "2-12": 60 * HOUR,
        "2-12:30": 60 * HOUR + 1800,
        "2-12:30:05": 60 * HOUR + 1805,
        "90m": 5400,
        " 12H ": 12 * HOUR,
        "2 days": 48 * HOUR,
        "1.5h": 5400,
        "1h 30min": 5400,
    }.items(),
)
def test_times(text, seconds):
    assert parse_time(text) == seconds == parse_time(format_time(seconds))


def test_times_are_written_as_slurm_writes_them():
    assert [format_time(seconds) for seconds in (59, 12 * HOUR, 49 * HOUR)] == [
        "00:00:59",
        "12:00:00",
        "2-01:00:00",
    ]


@pytest.mark.parametrize("text", ["", "0", "-5", "soon", "1:2:3:4", "1,5h", "1.5", "12h30", "5ms", True])
def test_what_is_no_time(text):
    with pytest.raises(UserError, match="12:00:00"):
        parse_time(text)


def test_memory():
    written = [4000, "4000M", "32G", "32 GiB", "1.5gb", "1T", "10K"]
    assert list(map(parse_memory, written)) == [4000, 4000, 32768, 32768, 1536, 1024**2, 1]
    for text in ("lots", "-1G", "0", ""):
        with pytest.raises(UserError, match="32G"):
            parse_memory(text)


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), ("90", 90), (90.0, 90), ("1e2", 100), ("2m", 120)]
)
def test_a_bare_grace_time_is_seconds(file, written, seconds):
    sweep = file.load({"command": ["true"], "resources": {"grace_time": written}}, name="mine")
    assert sweep.resources.grace_time == seconds
