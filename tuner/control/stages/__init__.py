"""Later stages of a sweep, which train its best configurations again with other values."""
