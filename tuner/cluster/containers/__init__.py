"""Entering an image or a virtual environment."""
