"""A site's file systems: room, speed and copying."""
