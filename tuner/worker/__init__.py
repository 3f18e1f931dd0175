"""The loop inside a job."""
