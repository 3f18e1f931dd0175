"""Reads trials' logs and files again, after the entry has corrected how they are read."""

from tuner.space.sweep import Sweep


def reads_alike(one: Sweep, other: Sweep) -> bool:
    """Whether both take the same records from what a program prints and writes."""
    return (one.program.metrics, one.program.progress) == (other.program.metrics, other.program.progress)
