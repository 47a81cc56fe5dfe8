"""Variants that change how two genes vary together among a donor's cells."""
