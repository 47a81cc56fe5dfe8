"""Variants that change how many of a donor's cells are in a group."""
