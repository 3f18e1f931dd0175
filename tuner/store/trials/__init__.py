"""A trial's folder: its claims, its attempts and their metrics."""
