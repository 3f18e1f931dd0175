"""From parameters.json to a checked sweep, and config strings."""
