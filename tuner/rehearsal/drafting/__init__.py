"""From a command line or a job script to an entry. Nothing here runs anything."""
