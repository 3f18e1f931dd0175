"""The built-in trainer as a program. Nothing else outside `tuner.train` and its commands knows it."""
