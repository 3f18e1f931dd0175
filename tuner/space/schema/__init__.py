"""What a key accepts, and checking a value against that."""
