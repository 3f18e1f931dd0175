"""From stored images to batches on a device."""
