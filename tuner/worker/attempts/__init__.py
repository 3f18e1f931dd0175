"""Looking after one running attempt, from its preparation to the record of how it ended."""
