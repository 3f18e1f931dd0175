"""How a running program is ended so that it can continue, and how it then continues."""
