"""What a user does to a sweep: submit, cancel, resume, clean."""
