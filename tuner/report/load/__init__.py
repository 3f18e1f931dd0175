"""From folders on disk to trials with their values."""
