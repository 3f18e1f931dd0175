"""The commands that queue work: submit, resume, confirm, retrain and test."""
