"""`tune eval`: judging saved weights, once or as a run produces them."""
