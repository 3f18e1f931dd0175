"""What every other folder uses: errors, safe file writes, wording, and the states of trials and sweeps."""
