"""Kinship, ancestry and swapped samples, from arrays of genotypes and traits."""
