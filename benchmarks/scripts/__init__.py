"""How `tune try` fares on scripts in the styles of well-known public ones."""
