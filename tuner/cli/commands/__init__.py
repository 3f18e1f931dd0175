"""A module for each command. All load at every start, so they import what is slow inside functions."""
