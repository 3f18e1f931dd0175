"""History in, next step out. Pure, so it can be replayed on recorded curves."""
