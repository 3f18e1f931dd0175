"""What a rehearsal finds out, with a module for each question."""
