"""Where the templates and the example parameters are, in a wheel or in a checkout."""

from pathlib import Path


def shipped(name: str) -> Path:
    """The path of a folder that comes with tune: `templates` or `models`."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name
