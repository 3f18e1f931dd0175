"""Reading one entry of parameters.json, section by section, into a checked sweep."""
