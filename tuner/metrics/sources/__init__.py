"""Reading the numbers that a program writes in its own way, to add them to the attempt's metrics file."""
