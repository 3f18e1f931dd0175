"""The one ranking. Every command, the page, the figures and the Python API only present a `Standings`."""
