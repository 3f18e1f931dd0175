"""`tune doctor`: finds on the login node what would otherwise show after hours in the queue."""
