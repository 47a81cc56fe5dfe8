"""The false positive rate on the user's own cells."""
