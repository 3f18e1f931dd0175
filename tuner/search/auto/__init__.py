"""The `auto` method: one model of every learning curve decides what to start and what to continue."""
