"""The training loop: epochs, validation, stopping and continuing."""
