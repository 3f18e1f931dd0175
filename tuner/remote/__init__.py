"""Working from a laptop: the same commands, carried out by the tune on an ssh host."""
