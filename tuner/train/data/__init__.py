"""Datasets, decoding, augmentation and loading."""
