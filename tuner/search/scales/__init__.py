"""`search.scales`: learns how the best values move with the scale, and shares out the budget."""
