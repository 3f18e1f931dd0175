"""Tables, plots and pages about a run folder."""
