"""Finds the numbers in what a program printed and wrote, and the `program.metrics` that reads each."""
