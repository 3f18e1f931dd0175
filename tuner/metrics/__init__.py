"""From what a program prints or logs to a curve: the sources, the records, progress and divergence."""
