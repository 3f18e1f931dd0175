"""The run folder: sweeps, trials, claims, attempts and metrics."""
