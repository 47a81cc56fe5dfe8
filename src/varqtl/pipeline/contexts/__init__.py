"""The step that tests genotype × context, on top of a finished scan."""
