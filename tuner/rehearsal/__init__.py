"""`tune try` and `tune doctor --job`: draft an entry, run it briefly, and compare the runs."""
