"""Plan a study: its power, by formula, by simulation, or from a pilot."""
