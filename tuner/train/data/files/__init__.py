"""Files on disk and in archives, as one tree. It knows nothing of labels."""
