"""Replays searches on recorded learning curves, for benchmarks.search."""
