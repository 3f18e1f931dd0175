"""The classic tuner's log, config fields and sample counts."""
