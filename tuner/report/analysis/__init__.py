"""Rankings, effects, costs and problems."""
