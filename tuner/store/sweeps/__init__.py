"""A sweep's folder: its versions, its jobs, and what its workers know of its trials."""
