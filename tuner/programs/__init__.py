"""The kinds of program that a trial can run, and where their metrics come from."""
