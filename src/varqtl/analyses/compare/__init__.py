"""Differences between conditions, without genotypes."""
