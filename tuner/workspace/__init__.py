"""Which of the user's files a trial gets as copies, which it shares, and which it starts without."""
